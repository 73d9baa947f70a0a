#include "core/host/components/splits.hpp"

#include <plugbench/abi/inputs.h>
#include <plugbench/abi/network.h>

namespace plugbench {
namespace {

bool takes(const PbComponent& component, std::string_view name, int32_t type) {
  return std::any_of(
      component.options, component.options + component.option_count,
      [&](const PbOption* option) { return option->name == name && option->type == type; });
}

pb::Field target_of(const std::vector<pb::Field>& fields) {
  const auto target = std::ranges::find(fields, "target", &pb::Field::name);
  return target != fields.end() ? *target : pb::Field{};
}

int64_t target_classes(const Dataset& data) {
  return target_of(data.info().fields).classes;
}

std::string describe_fields(const Dataset& data) {
  std::string text;
  for (const pb::Field& field : data.info().fields) {
    text += (text.empty() ? "'" : ", '") + field.name + "' " + pb::to_string(field.type) + " " +
            pb::to_string(field.shape);
    text += field.scale == 1 ? "" : " scaled by " + std::to_string(field.scale);
  }
  return text;
}

// Empty unless the model offers inputs/1.
std::vector<pb::Field> list_inputs(const Component& model, const Case& config) {
  std::vector<pb::Field> fields;
  if (const auto table = find_table<PbInputsInterface>(*model.raw, PB_INPUTS_ID)) {
    require_slots(model.name, {{"list", table->list}});
    // Nothing may be thrown through the plugin, so a malformed field is kept with no name.
    const PbAddField add = [](void* host, const PbField* field) {
      const bool whole = field != nullptr && field->size >= least_size<PbField> &&
                         field->name != nullptr && field_fault(*field).empty();
      static_cast<std::vector<pb::Field>*>(host)->push_back(whole ? pb::unpack(*field)
                                                                  : pb::Field{});
    };
    call_as(model.name, table->list, pb::PackedOptions(config.model.options).get(), config.phase,
            &fields, add);
  }
  for (const pb::Field& field : fields) {
    if (field.name.empty() || std::ranges::count(fields, field.name, &pb::Field::name) > 1) {
      throw pb::Error(model.name + ": its input " + std::to_string(&field - fields.data()) +
                      " is malformed or listed twice; abi/dataset.h says what a field must hold");
    }
  }
  return fields;
}

}  // namespace

Splits::Splits(const Components& components, const Case& config, PbDevice device)
    : components_(components),
      config_(config),
      table_(components.dataset.table<PbDatasetInterface>(PB_DATASET_ID)),
      options_(config.dataset.options),
      inputs_({1, list_inputs(components.model, config)}) {
  const PbComponent& model = *components.model.raw;
  if (takes(model, "classes", PB_VALUE_INTEGER) && config.model.options.has("classes")) {
    given_classes_ = config.model.options.integer("classes");
  }
  request_ = {PB_DATASET_REQUEST_SIZE, options_.get(), 0, device, config.seed, config.batch_size};
  request_.usual_rank = model.usual_rank;
  request_.usual_shape = model.usual_shape;
  request_.usual_classes = given_classes_.value_or(model.usual_classes);
  if (const PbDatasetInfo& inputs = *inputs_.get(); inputs.field_count > 0) {
    request_.usual_rank = inputs.fields[0]->rank;
    request_.usual_shape = inputs.fields[0]->shape;
    request_.usual_classes = target_of(pb::unpack(inputs).fields).classes;
    request_.usual_field_count = inputs.field_count;
    request_.usual_fields = inputs.fields;
  }
}

bool Splits::has_test() const {
  return table_.has_test_split != nullptr && table_.has_test_split(options_.get()) != 0;
}

std::unique_ptr<Dataset> Splits::open(int32_t split) const {
  PbDatasetRequest request = request_;
  request.split = split == PB_SPLIT_TEST && has_test() ? split : PB_SPLIT_TRAIN;
  return std::make_unique<Dataset>(
      components_.dataset.name, table_, request,
      find_interface(*components_.model.raw, PB_NETWORK_ID) != nullptr);
}

ComponentChoice Splits::model_for(const Dataset& data) const {
  ComponentChoice model = config_.model;
  const int64_t classes = target_classes(data);
  if (given_classes_ && *given_classes_ < classes) {
    throw pb::Error(components_.model.name + ": classes is " + std::to_string(*given_classes_) +
                    ", but the labels of " + data.name() + " run from 0 to " +
                    std::to_string(classes - 1) + "; raise model.classes, or leave it out");
  }
  // Labels for each position are tokens, which do not ask a model that lists its inputs to
  // classify.
  if (takes(*components_.model.raw, "classes", PB_VALUE_INTEGER) && !given_classes_ &&
      classes > 0 &&
      (request_.usual_field_count == 0 || target_of(data.info().fields).shape.empty())) {
    model.options.set("classes", classes);
  }
  return model;
}

ComponentChoice Splits::dataset_for(const Dataset& data) const {
  ComponentChoice dataset = config_.dataset;
  const auto left_out = [&](const char* name, int32_t type) {
    return takes(*components_.dataset.raw, name, type) && !dataset.options.has(name);
  };
  const pb::Shape usual(request_.usual_shape, request_.usual_shape + request_.usual_rank);
  const auto input = std::ranges::find(data.info().fields, "input", &pb::Field::name);
  if (left_out("shape", PB_VALUE_INTEGERS) && input != data.info().fields.end() &&
      input->shape == usual) {
    dataset.options.set("shape", usual);
  }
  const int64_t classes = request_.usual_classes;
  if (left_out("classes", PB_VALUE_INTEGER) && classes > 0 && target_classes(data) == classes) {
    dataset.options.set("classes", classes);
  }
  return dataset;
}

void Splits::check_match(const Dataset& train, const Dataset& test) const {
  const auto alike = [](const pb::Field& a, const pb::Field& b) {
    return a.name == b.name && a.type == b.type && a.shape == b.shape && a.scale == b.scale;
  };
  if (!std::ranges::equal(train.info().fields, test.info().fields, alike)) {
    throw pb::Error(test.name() + ": its test split has the fields " + describe_fields(test) +
                    ", but its training split has " + describe_fields(train));
  }
  const int64_t classes = given_classes_.value_or(target_classes(train));
  if (target_classes(test) > classes) {
    throw pb::Error(test.name() + ": the labels of its test split run from 0 to " +
                    std::to_string(target_classes(test) - 1) + ", but the model has " +
                    std::to_string(classes) + " classes; raise model.classes");
  }
}

}  // namespace plugbench
