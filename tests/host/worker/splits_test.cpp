#include "core/host/components/splits.hpp"

#include <plugbench/abi/network.h>

#include <plugbench/inputs.hpp>

#include "core/host/data_loader/data_loader.hpp"
#include "tests/support/refusal.hpp"

namespace plugbench {
namespace {

// A language model, unless it is given classes.
std::vector<pb::Field> listed_inputs(const pb::Options& options, int32_t phase) {
  const std::string fault = options.has("fault") ? options.text("fault") : "";
  if (fault == "throw") {
    throw pb::NotFound("config.json is absent");
  }
  std::vector<pb::Field> fields{{"input", pb::int64, {fault == "empty" ? 0 : 2}, 50}};
  if (phase != PB_PHASE_GENERATE) {
    fields.push_back(options.has("classes")
                         ? pb::labels("target", options.integer("classes"))
                         : pb::Field{fault == "twice" ? "input" : "target", pb::int64, {2}, 40});
  }
  return fields;
}

// Its last field is "target", which holds -100. The others say what it was told.
class Told {
 public:
  explicit Told(const pb::DatasetRequest& request) : fields_(request.usual_fields) {
    for (pb::Field& field : fields_) {
      field.name = "listed " + field.name;
    }
    fields_.push_back({"usual", pb::int64, request.usual_shape, request.usual_classes});
    fields_.push_back({"target", pb::int64, request.options.integers("target"), 3});
  }
  [[nodiscard]] pb::DatasetInfo info() const { return {1, fields_}; }
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (int index = 0; const pb::Field& field : fields_) {
      const pb::Tensor tensor = fill.field(index++);
      std::fill_n(tensor.data<int64_t>(), tensor.count(), field.name == "target" ? -100 : 0);
    }
  }

 private:
  std::vector<pb::Field> fields_;
};

struct ListingCase {
  ListingCase() { set_target({2}); }
  void set_target(const pb::Shape& shape) { config.dataset.options.set("target", shape); }
  [[nodiscard]] Splits splits() const { return {components, config, {PB_DEVICE_CPU, 0}}; }
  [[nodiscard]] pb::Options model_options() const {
    const Splits all = splits();
    return all.model_for(*all.open(PB_SPLIT_TRAIN)).options;
  }
  [[nodiscard]] std::vector<pb::Field> fields() const {
    return splits().open(PB_SPLIT_TRAIN)->info().fields;
  }
  void fill() const {
    const Splits all = splits();
    const auto data = all.open(PB_SPLIT_TRAIN);
    const BatchLayout layout(data->info(), 1);
    Batch batch(layout);
    batch.samples = {0};
    data->fill(pb::serial_context(), batch.request({1}, 0));
  }

  PbOption classes{.size = PB_OPTION_SIZE, .name = "classes", .type = PB_VALUE_INTEGER};
  const PbOption* options = &classes;
  PbInterface offered = pb::inputs<listed_inputs>();
  PbComponent model{.size = PB_COMPONENT_SIZE,
                    .option_count = 1,
                    .options = &options,
                    .interface_count = 1,
                    .interfaces = &offered};
  PbDatasetInterface table = pb::detail::DatasetAdapter<Told>::table();
  PbInterface dataset_offer{PB_DATASET_ID, &table};
  PbComponent dataset{
      .size = PB_COMPONENT_SIZE, .interface_count = 1, .interfaces = &dataset_offer};
  Components components{.model = {"model 'm'", {}, &model},
                        .dataset = {"dataset 'd'", {}, &dataset}};
  Case config;
};

TEST_CASE_FIXTURE(ListingCase, "a dataset is told the fields that the model lists for the phase") {
  REQUIRE(fields().size() == 4);
  CHECK(fields()[0].name == "listed input");
  CHECK(fields()[0].classes == 50);
  CHECK(fields()[2].shape == pb::Shape{2});
  CHECK(fields()[2].classes == 40);
  config.phase = PB_PHASE_GENERATE;
  REQUIRE(fields().size() == 3);
  CHECK(fields()[1].classes == 0);
}

TEST_CASE_FIXTURE(ListingCase, "a fault in the list of inputs is reported under the model's name") {
  const auto open = [this] { static_cast<void>(splits()); };
  config.model.options.set("fault", "throw");
  testing::check_refusal(open, {"model 'm': config.json is absent"}, PB_NOT_FOUND);
  for (const char* fault : {"empty", "twice"}) {
    config.model.options.set("fault", fault);
    testing::check_refusal(open, {"model 'm': its input 0 is malformed or listed twice"});
  }
}

TEST_CASE_FIXTURE(ListingCase,
                  "tokens as targets do not give classes to a model that lists inputs") {
  CHECK_FALSE(model_options().has("classes"));
  set_target({});
  CHECK(model_options().integer("classes") == 3);
  set_target({2});
  model.interface_count = 0;
  CHECK(model_options().integer("classes") == 3);
}

TEST_CASE_FIXTURE(ListingCase, "the label -100 never reaches a model that may index by it") {
  const PbNetworkInterface network{.size = PB_NETWORK_INTERFACE_SIZE};
  const PbModelInterface whole{.size = PB_MODEL_INTERFACE_SIZE};
  CHECK_NOTHROW(fill());
  set_target({});
  CHECK_NOTHROW(fill());
  offered = {PB_NETWORK_ID, &network};
  testing::check_refusal([this] { fill(); }, {"the label -100"});
  set_target({2});
  CHECK_NOTHROW(fill());
  offered = {PB_MODEL_ID, &whole};
  testing::check_refusal([this] { fill(); }, {"the label -100"});
}

}  // namespace
}  // namespace plugbench
