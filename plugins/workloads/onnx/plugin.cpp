// The model `onnx`, which runs the network of an ONNX file.
#include <plugbench/abi/network.h>

#include <format>
#include <plugbench/accuracy.hpp>
#include <plugbench/inputs.hpp>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/workloads/onnx/fields.hpp"
#include "plugins/workloads/onnx/network.hpp"
#include "plugins/workloads/onnx/scope.hpp"
#include "plugins/workloads/onnx/summary.hpp"

namespace onnx_model {
namespace {

// Gives `use` the parsed file, and names the file in any error.
template <class Use>
auto with_file(const std::string& path, const Use& use) {
  return naming([&] { return plugbench::printable(path); },
                [&] {
                  ModelFile file(path);
                  return use(file);
                });
}

Lengths chosen_lengths(const pb::Options& options) {
  return parse_lengths(options.has("dimensions") ? options.text("dimensions") : "");
}

std::optional<std::string> take_file(const std::string& path) {
  if (plugbench::lower_case(std::filesystem::path(path).extension().native()) != ".onnx") {
    return std::nullopt;
  }
  // The host waits only so long for this, and a whole file may take longer to read.
  naming([&] { return plugbench::printable(path); }, [&] { check_outwardly(path); });
  return "{}";
}

std::string file_defaults(const std::string& path) {
  return with_file(path, [](const ModelFile& file) {
    return std::format("{{batch_size: {}}}", Signature(file).fixed_batch.value_or(1));
  });
}

pb::FileSummary summarize_file(const std::string& path) {
  return with_file(path, summary_of);
}

std::vector<std::string> list_data_files(const std::string& path) {
  return with_file(path, std::mem_fn(&ModelFile::data_files));
}

std::vector<pb::Field> list_fields(const pb::Options& options, int32_t phase) {
  return with_file(options.text("path"), [&](const ModelFile& file) {
    check_support(file);
    const Lengths chosen = chosen_lengths(options);
    return usual_fields(Signature(file, chosen), chosen, phase == PB_PHASE_TRAIN);
  });
}

// As pb::network has it, but with the phase: only training needs a target.
PbStatus describe_file(const PbGraph* raw, const PbValues* values, const PbError* error) {
  return pb::guard(error, [&] {
    const pb::Options options(values);
    with_file(options.text("path"), [&](ModelFile& file) {
      describe_network(pb::Graph(raw), file,
                       {chosen_lengths(options), pb::copy_of(raw).phase == PB_PHASE_TRAIN,
                        options.boolean("finite_outputs")});
    });
  });
}

pb::Component component() {
  static const PbNetworkInterface table{PB_NETWORK_INTERFACE_SIZE, describe_file};
  return pb::Component(PB_KIND_MODEL, "onnx", "the network of an ONNX file")
      .offers({PB_NETWORK_ID, &table})
      .offers(pb::inputs<list_fields>())
      .offers(pb::files<take_file, file_defaults, summarize_file, list_data_files>("path"))
      .offers(pb::evaluator<pb::Accuracy>())
      .defaults(
          "{phase: infer, batch_size: 1, dataset: synthetic,"
          " optimizer: {type: adam, learning_rate: 0.0001}}")
      .option(pb::path("path", "the .onnx file, with any data file beside it").required())
      .option(pb::text("dimensions", "lengths of its open dimensions, as in \"sequence=256\""))
      .option(pb::boolean("finite_outputs", "false lets outputs be infinite or NaN by design")
                  .defaults_to("true"));
}

}  // namespace
}  // namespace onnx_model

PB_PLUGIN("onnx", "1.0", onnx_model::component())
