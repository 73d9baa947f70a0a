// The input is an ONNX file. It is imported by the model's own plugin, and then planned for the
// reference device, in inference and in training.
#include <onnx.pb.h>
#include <plugbench/abi/files.h>
#include <plugbench/abi/inputs.h>
#include <plugbench/abi/plugin.h>

#include <fstream>
#include <set>

#include "core/base/system/files/io.hpp"
#include "plugins/backends/oracle/reference_device.hpp"
#include "plugins/backends/runtime/compiled_model.hpp"
#include "plugins/backends/runtime/describe.hpp"
#include "tests/fuzz/harness.hpp"

namespace fuzz {
namespace {

template <class Table>
const Table& table_of(std::string_view id) {
  const PbComponent& model = *plugbench_plugin()->components[0];
  const std::span interfaces(model.interfaces, model.interface_count);
  return *static_cast<const Table*>(std::ranges::find_if(interfaces, [&](const PbInterface& each) {
                                      return each.id == id;
                                    })->table);
}

int64_t usual_batch(const std::string& path) {
  std::string keys;
  pb::call(table_of<PbFilesInterface>(PB_FILES_ID).defaults, path.c_str(), &keys,
           [](void* host, const char* text) { *static_cast<std::string*>(host) = text; });
  return std::stoll(keys.substr(keys.find(':') + 1));
}

void summarize(const std::string& path) {
  PbFileSummary ignored{PB_FILE_SUMMARY_SIZE};
  ignored.section = ignored.object = [](void*, const char*) {};
  ignored.row = [](void*, int64_t, const char* const*) {};
  pb::call(table_of<PbFilesInterface>(PB_FILES_ID).summarize, path.c_str(), &ignored);
}

void plan(const std::string& path, int32_t phase) {
  const pb::PackedOptions options(pb::Options().set("path", path).set("finite_outputs", true));
  const int64_t batch = usual_batch(path);
  pb::DatasetInfo data{batch};
  pb::call(table_of<PbInputsInterface>(PB_INPUTS_ID).list, options.get(), phase, &data,
           [](void* host, const PbField* field) {
             static_cast<pb::DatasetInfo*>(host)->fields.push_back(pb::unpack(*field));
           });
  const pb::PackedDatasetInfo packed(data);
  oracle::ReferenceDevice device(0, 1);
  PbContext context = device.context();
  context.phase = phase;
  const PbModelRequest request{PB_MODEL_REQUEST_SIZE, options.get(),  &context, packed.get(), batch,
                               PB_LAYOUT_AUTO,        PB_MODEL_FUSION};
  engine::Choices choices;
  const engine::CompiledModel model(request, device, table_of<PbNetworkInterface>(PB_NETWORK_ID),
                                    choices);
  require(!model.info().outputs.empty(), "it has no output");
}

// The ABI turns any exception into a status, but those of the standard library name a function.
template <class Work>
bool ends_well(const Work& work) {
  try {
    work();
    return true;
  } catch (const pb::Error& error) {
    const std::string_view message = error.what();
    for (const char* sign : {"::_M_", "map::at", "max_size", "bad optional", "std::"}) {
      require(message.find(sign) == std::string_view::npos, error.what());
    }
    return false;
  }
}

// Its shapes, axes and other small inputs after the first become initializers, as in real files.
std::string seed_of(const std::filesystem::path& node_test, onnx::ModelProto model) {
  constexpr size_t most_bytes = 128;
  for (int i = 1; i < model.graph().input_size(); ++i) {
    const std::string bytes = plugbench::read_if_present(node_test / "test_data_set_0" /
                                                         ("input_" + std::to_string(i) + ".pb"));
    if (onnx::TensorProto tensor; bytes.size() <= most_bytes && tensor.ParseFromString(bytes)) {
      *model.mutable_graph()->add_initializer() = std::move(tensor);
    }
  }
  return model.SerializeAsString();
}

}  // namespace

// From the standard's node tests, one for each operator and set of attributes.
std::vector<std::string> seeds() {
  constexpr size_t most_bytes = 2048;
  const std::set<std::filesystem::path> node_tests(
      std::filesystem::directory_iterator(ONNX_NODE_TESTS), {});
  std::set<std::string> forms;
  std::vector<std::string> all;
  for (const std::filesystem::path& node_test : node_tests) {
    onnx::ModelProto model;
    if (!model.ParseFromString(plugbench::read_file(node_test / "model.onnx")) ||
        model.graph().node_size() != 1) {
      continue;
    }
    std::string form = model.graph().node(0).op_type();
    for (const onnx::AttributeProto& attribute : model.graph().node(0).attribute()) {
      form += " " + attribute.name();
    }
    if (std::string seed = seed_of(node_test, model);
        !forms.contains(form) && seed.size() <= most_bytes && accepts(seed)) {
      forms.insert(form);
      all.push_back(std::move(seed));
    }
  }
  return all;
}

bool accepts(std::string_view input) {
  const std::string path = folder().write("model.onnx", std::string(input));
  if (!passes<pb::Error>([&] { summarize(path); }) ||
      !ends_well([&] { plan(path, PB_PHASE_INFER); })) {
    return false;
  }
  ends_well([&] { plan(path, PB_PHASE_TRAIN); });
  return true;
}

// A few bytes may ask for a table or a loop as large as the importer's limits.
Allowance allowance() {
  return {.cpu_seconds = 50, .heap_bytes = int64_t{2} << 30U};
}

}  // namespace fuzz
