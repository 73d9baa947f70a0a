#include "tests/datasets/open_dataset.hpp"

#include <dlfcn.h>

#include <numeric>

namespace testing {
namespace {

const PbDatasetInterface* load(const std::string& plugin) {
  const std::string file = PLUGBENCH_BINARY_DIR "/lib/plugbench/" + plugin + ".so";
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, PB_ENTRY_NAME) : nullptr;
  if (entry == nullptr) {
    throw std::runtime_error(dlerror());
  }
  const PbComponent& component = *reinterpret_cast<const PbPlugin* (*)()>(entry)()->components[0];
  if (component.name != plugin || std::string(component.interfaces[0].id) != PB_DATASET_ID) {
    throw std::runtime_error(file + " does not hold the dataset of its name");
  }
  return static_cast<const PbDatasetInterface*>(component.interfaces[0].table);
}

}  // namespace

OpenDataset::OpenDataset(const std::string& plugin, const pb::DatasetRequest& request)
    : table_(load(plugin)) {
  const pb::PackedOptions options(request.options);
  const pb::PackedDatasetInfo usual({1, request.usual_fields});
  const PbDatasetRequest raw{.size = PB_DATASET_REQUEST_SIZE,
                             .options = options.get(),
                             .split = request.split,
                             .device = request.device,
                             .seed = request.seed,
                             .batch_size = request.batch_size,
                             .usual_rank = std::ssize(request.usual_shape),
                             .usual_shape = request.usual_shape.data(),
                             .usual_classes = request.usual_classes,
                             .usual_field_count = usual.get()->field_count,
                             .usual_fields = usual.get()->fields};
  pb::call(table_->open, &raw, &self_);
}

Batch OpenDataset::fill(const std::vector<int64_t>& samples, int64_t epoch) const {
  return run(table_->fill,
             {.rows = std::ssize(samples), .samples = samples.data(), .epoch = epoch});
}

Batch OpenDataset::fill_all() const {
  std::vector<int64_t> samples(static_cast<size_t>(info().length));
  std::iota(samples.begin(), samples.end(), 0);
  return fill(samples);
}

Batch OpenDataset::generate(int64_t first_sample, int64_t rows, int64_t epoch) const {
  return run(table_->generate, {.rows = rows, .first_sample = first_sample, .epoch = epoch});
}

Reported OpenDataset::report() const {
  Reported reported;
  PbReport sink{.size = PB_REPORT_SIZE, .self = &reported};
  sink.metric = [](void* self, const char* name, double value) {
    static_cast<Reported*>(self)->metrics[name] = value;
  };
  sink.property = [](void* self, const char* name, const char* value) {
    static_cast<Reported*>(self)->properties[name] = value;
  };
  sink.note = [](void* self, const char* text) {
    static_cast<Reported*>(self)->notes.append(text).append("\n");
  };
  pb::call(table_->report, self_, &sink);
  return reported;
}

Batch OpenDataset::run(decltype(PbDatasetInterface::fill) slot, PbFill request) const {
  // Not 0, so that a value left unwritten shows.
  constexpr char unwritten = 0x7f;
  pb::Context context = pb::serial_context();
  context.phase = phase;
  std::vector<pb::Field> fields = info().fields;
  std::vector<PbTensor> tensors;
  Batch batch;
  batch.fields.reserve(fields.size());
  for (pb::Field& field : fields) {
    field.shape.insert(field.shape.begin(), request.rows);
    const int64_t bytes = pb::element_count(field.shape) * pb::size_of(field.type);
    tensors.push_back({batch.fields.emplace_back(static_cast<size_t>(bytes), unwritten).data(),
                       context.device, static_cast<int32_t>(field.shape.size()), field.type,
                       field.shape.data()});
  }
  request.size = PB_FILL_SIZE;
  request.fields = tensors.data();
  if (request.samples != nullptr) {
    batch.groups.assign(request.samples, request.samples + request.rows);
    request.groups = batch.groups.data();
  }
  request.host = &batch;
  request.begin_stage = [](void* host, const char* name) {
    static_cast<Batch*>(host)->stages.emplace_back(name);
  };
  pb::call(slot, self_, &context, &request);
  return batch;
}

bool has_test_split(const std::string& plugin, const pb::Options& options) {
  const auto slot = load(plugin)->has_test_split;
  return slot != nullptr && slot(pb::PackedOptions(options).get()) != 0;
}

}  // namespace testing
