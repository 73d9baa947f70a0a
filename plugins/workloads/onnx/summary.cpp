#include "plugins/workloads/onnx/summary.hpp"

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "plugins/workloads/onnx/scope.hpp"
#include "plugins/workloads/onnx/signature.hpp"

namespace onnx_model {
namespace {

using Section = pb::FileSummary::Section;

Section declarations_section(std::string title, const std::vector<Declaration>& all) {
  Section section{std::move(title)};
  for (const Declaration& each : all) {
    section.rows.push_back({each.name,
                            each.data_type != 0 ? name_of_type(each.data_type) : "not a tensor",
                            each.shape_text()});
  }
  return section;
}

Section counts_section(std::string title, const std::map<std::string, int64_t>& counts) {
  Section section{std::move(title)};
  for (const auto& [name, count] : counts) {
    section.rows.push_back({plugbench::printable(name), plugbench::count_text(count)});
  }
  return section;
}

Section file_section(const ModelFile& file) {
  const onnx::ModelProto& model = file.model();
  int64_t elements = 0;
  for (const onnx::TensorProto& tensor : file.graph().initializer()) {
    const int64_t count = pb::element_count({tensor.dims().begin(), tensor.dims().end()});
    elements += std::min(count, INT64_MAX - elements);
  }
  const std::string producer =
      plugbench::trimmed(model.producer_name() + " " + model.producer_version());
  Section section{"ONNX file",
                  {{"opset", std::to_string(file.opset())},
                   {"producer", producer.empty() ? "not named" : plugbench::printable(producer)},
                   {"nodes", plugbench::count_text(file.graph().node_size())},
                   {"stored parameters",
                    plugbench::count_text(elements) + " in " +
                        plugbench::counted(file.graph().initializer_size(), "initializer")}}};
  if (const size_t files = file.data_files().size(); files > 0) {
    section.rows.push_back({"data files", std::to_string(files)});
  }
  return section;
}

}  // namespace

pb::FileSummary summary_of(const ModelFile& file) {
  const Signature signature(file);
  const std::map<std::string, int64_t> missing = unsupported_operators(file);
  std::map<std::string, int64_t> supported = count_operators(file);
  std::erase_if(supported, [&](const auto& entry) { return missing.contains(entry.first); });
  pb::FileSummary summary{{file_section(file), declarations_section("Inputs", signature.inputs),
                           declarations_section("Outputs", signature.outputs),
                           counts_section("Operators", supported)}};
  if (!missing.empty()) {
    summary.sections.push_back(counts_section("Unsupported operators", missing));
  }
  try {
    check_support(file);
  } catch (const pb::Unsupported& error) {
    summary.objection = error.what();
  }
  return summary;
}

}  // namespace onnx_model
