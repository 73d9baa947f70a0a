#include "tests/backends/session.hpp"

#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <plugbench/random.hpp>

namespace testing {
namespace {

// A prebuilt bundle is run away from the folder that it was built in.
std::string build_folder() {
  const char* moved = std::getenv("PLUGBENCH_TEST_ROOT");
  return moved != nullptr ? moved : PLUGBENCH_BINARY_DIR;
}

// The description travels as an option, since a network's table has no object.
constexpr PbNetworkInterface network_table{
    PB_NETWORK_INTERFACE_SIZE,
    [](const PbGraph* raw, const PbValues* options, const PbError* error) {
      return pb::guard(error, [&] {
        pb::Graph graph(raw);
        std::bit_cast<const Network*>(pb::Options(options).integer("network"))->describe(graph);
      });
    }};

PbReport reporting_to(Reported& reported) {
  return {
      PB_REPORT_SIZE,
      &reported,
      [](void* self, const char* name, double value) {
        static_cast<Reported*>(self)->metrics[name] = value;
      },
      [](void* self, const char* name, const char* value) {
        static_cast<Reported*>(self)->properties[name] = value;
      },
      [](void* self, const char* text) { static_cast<Reported*>(self)->notes.emplace_back(text); },
      [](void*, const char*, const char*) -> const char* { return nullptr; }};
}

}  // namespace

std::string bundled_plugins() {
  return build_folder() + "/lib/plugbench";
}

std::string test_plugins() {
  return build_folder() + "/tests/backends";
}

const void* load_interface(const std::string& file, const std::string& component, const char* id) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw pb::Error(dlerror());
  }
  const PbPlugin& plugin =
      *reinterpret_cast<const PbPlugin* (*)()>(dlsym(library, PB_ENTRY_NAME))();
  for (int64_t i = 0; i < plugin.component_count; ++i) {
    const PbComponent& each = *plugin.components[i];
    for (int64_t k = 0; k < each.interface_count; ++k) {
      if (each.name == component && std::string(each.interfaces[k].id) == id) {
        return each.interfaces[k].table;
      }
    }
  }
  throw pb::Error(file + " has no " + component);
}

Backend::Backend(const std::string& file, const std::string& component, int32_t threads)
    : table(
          *static_cast<const PbBackendInterface*>(load_interface(file, component, PB_BACKEND_ID))) {
  pb::call(table.open, 0, threads, &device);
}

std::map<std::string, double> Backend::counters() const {
  Reported reported;
  const PbReport sink = reporting_to(reported);
  pb::call(table.read_counters, device, &sink);
  return reported.metrics;
}

Optimizer sgd(double rate, double momentum, const std::string& folder) {
  pb::Options options;
  options.set("learning_rate", rate).set("momentum", momentum);
  return {folder + "/sgd.so", "sgd", options.set("nesterov", false).set("weight_decay", 0.0)};
}

Optimizer adam(double rate, const std::string& folder) {
  pb::Options options;
  options.set("learning_rate", rate).set("beta1", 0.9).set("beta2", 0.999).set("epsilon", 1e-8);
  return {folder + "/adam.so", "adam", options.set("decoupled", false).set("weight_decay", 0.0)};
}

struct Session::State {
  State(Backend& opened, Network described)
      : backend(opened),
        table(*backend.table.model_table),
        network(std::move(described)),
        data({network.batch, network.fields}),
        options(pb::Options().set("network", std::bit_cast<int64_t>(&network))),
        context(*backend.table.context(backend.device)) {}

  ~State() {
    if (model != nullptr) {
      table.destroy(model);
    }
    if (request.optimizer != nullptr) {
      request.optimizer_table->destroy(request.optimizer);
    }
    for (const auto& [memory, address] : allocations) {
      backend.table.release(backend.device, memory, address);
    }
  }

  void* allocate(int32_t memory, int64_t bytes) {
    void* address = nullptr;
    pb::call(backend.table.allocate, backend.device, memory, bytes, &address);
    allocations.emplace_back(memory, address);
    return address;
  }

  void step(int32_t phase, int64_t index, const PbHook* hook,
            std::function<void()> first_token = {}) {
    PbStep request_step{PB_STEP_SIZE, phase, index, fields.data(), 1, loss, hook, &first_token};
    if (first_token) {
      request_step.first_token = [](void* host) { (*static_cast<std::function<void()>*>(host))(); };
    }
    pb::call(table.step, model, &request_step);
    if (backend.table.queues != nullptr) {
      pb::call(backend.table.queues->synchronize, backend.device);
    }
  }

  Tensors read(int32_t what, const std::vector<pb::TensorInfo>& tensors) {
    Tensors result;
    for (int64_t i = 0; i < std::ssize(tensors); ++i) {
      if (what != PB_READ_GRADIENT || (tensors[i].flags & PB_TENSOR_STATISTIC) == 0) {
        std::vector<float>& values = result[tensors[i].name];
        values.resize(pb::element_count(tensors[i].shape));
        pb::call(table.read, model, what, i, values.data());
      }
    }
    return result;
  }

  Backend& backend;
  const PbModelInterface& table;
  Network network;
  pb::PackedDatasetInfo data;
  pb::PackedOptions options;
  std::string optimizer_name;
  std::optional<pb::PackedOptions> optimizer_options;
  PbContext context;
  PbModelRequest request{};
  void* model = nullptr;
  double* loss = nullptr;
  std::vector<pb::Shape> shapes;
  std::vector<PbTensor> fields;
  std::vector<void*> staging;
  Tensors field_values;
  std::vector<std::pair<int32_t, void*>> allocations;
};

Session::Session(Backend& backend, Network network, const Setup& setup)
    : state_(std::make_unique<State>(backend, std::move(network))) {
  State& state = *state_;
  state.context.phase = setup.phase;
  state.context.precision = setup.precision;
  state.context.seed = setup.seed;
  state.context.replica = setup.replica;
  state.request = {PB_MODEL_REQUEST_SIZE,
                   state.options.get(),
                   &state.context,
                   state.data.get(),
                   state.network.batch,
                   setup.layout,
                   setup.flags | PB_MODEL_EVALUATES};
  if (setup.optimizer) {
    state.request.optimizer_table = static_cast<const PbOptimizerInterface*>(
        load_interface(setup.optimizer->file, setup.optimizer->name, PB_OPTIMIZER_ID));
    state.optimizer_name =
        setup.optimizer->alias.empty() ? setup.optimizer->name : setup.optimizer->alias;
    state.request.optimizer_name = state.optimizer_name.c_str();
    state.request.optimizer_options =
        state.optimizer_options.emplace(setup.optimizer->options).get();
    state.request.clip_norm = setup.clip_norm;
    state.request.replicas = setup.replicas;
    pb::call(state.request.optimizer_table->create, state.request.optimizer_options,
             &state.request.optimizer);
  }
  pb::call(backend.table.compile, backend.device, &network_table, &state.request,
           pb::PackedOptions(setup.choices).get(), &state.model);
  if (!setup.prepare) {
    return;
  }
  pb::call(state.table.prepare, state.model);
  state.loss = static_cast<double*>(state.allocate(PB_MEMORY_PINNED, sizeof(double)));
  state.shapes.reserve(state.network.fields.size());
  for (const pb::Field& field : state.network.fields) {
    pb::Shape& shape = state.shapes.emplace_back(field.shape);
    shape.insert(shape.begin(), state.network.batch);
    const int64_t bytes = pb::element_count(shape) * pb::size_of(field.type);
    void* address = state.allocate(PB_MEMORY_DEVICE, bytes);
    state.fields.push_back({address, state.context.device, static_cast<int32_t>(shape.size()),
                            field.type, shape.data()});
    state.staging.push_back(
        backend.table.queues != nullptr ? state.allocate(PB_MEMORY_PINNED, bytes) : address);
  }
  randomize_fields(0);
}

Session::~Session() = default;

pb::ModelInfo Session::info() const {
  return pb::unpack(*state_->table.info(state_->model));
}

void Session::set_field(size_t index, const std::vector<double>& values) {
  const pb::Tensor field(state_->fields.at(index));
  if (std::ssize(values) != field.count()) {
    throw pb::Error("the test gave the wrong number of values");
  }
  std::vector<float>& kept = state_->field_values[state_->network.fields[index].name];
  kept.resize(values.size());
  pb::dispatch<uint8_t, int32_t, int64_t, pb::Bfloat16, pb::Float16, float, double>(
      field.type(), [&]<class T>(T) {
        T* stored = static_cast<T*>(state_->staging[index]);
        for (size_t i = 0; i < values.size(); ++i) {
          stored[i] = T(static_cast<float>(values[i]));
          kept[i] = static_cast<float>(stored[i]);
        }
      });
  if (const PbQueues* queues = state_->backend.table.queues) {
    pb::call(queues->upload, state_->backend.device, PB_QUEUE_COMPUTE, field.raw().data,
             state_->staging[index], field.count() * pb::size_of(field.type()));
  }
}

void Session::randomize_fields(int64_t draw) {
  for (size_t i = 0; i < state_->fields.size(); ++i) {
    const pb::Field& field = state_->network.fields[i];
    const pb::Random random = pb::Random(draw).fork(field.name);
    const bool whole = field.type.code == PB_TYPE_INT || field.type.code == PB_TYPE_UINT;
    std::vector<double> values(pb::element_count(state_->shapes[i]));
    for (int64_t k = 0; k < std::ssize(values); ++k) {
      values[k] =
          whole ? static_cast<double>(random.below(field.classes > 0 ? field.classes : 256, k))
                : 2.0 * random.uniform(k) - 1;
    }
    set_field(i, values);
  }
}

const Tensors& Session::fields() const {
  return state_->field_values;
}

void Session::write(const std::string& weight, const std::vector<float>& values) {
  const std::vector<pb::TensorInfo> all = info().weights;
  const auto found = std::ranges::find(all, weight, &pb::TensorInfo::name);
  if (found == all.end() || pb::element_count(found->shape) != std::ssize(values)) {
    throw pb::Error("the test wrote to a weight that is missing or of another size: " + weight);
  }
  pb::call(state_->table.write, state_->model, found - all.begin(), values.data());
}

double Session::train(int64_t step, const PbHook* hook) {
  state_->step(PB_PHASE_TRAIN, step, hook);
  return *state_->loss;
}

Tensors Session::infer(const PbHook* hook) {
  state_->step(PB_PHASE_INFER, 0, hook);
  return state_->read(PB_READ_OUTPUT, info().outputs);
}

Tensors Session::generate(const PbHook* hook, std::function<void()> first_token) {
  state_->step(PB_PHASE_GENERATE, 0, hook, std::move(first_token));
  return state_->read(PB_READ_OUTPUT, info().outputs);
}

Tensors Session::weights() {
  return state_->read(PB_READ_WEIGHT, info().weights);
}

Tensors Session::gradients() {
  return state_->read(PB_READ_GRADIENT, info().weights);
}

Reported Session::report() {
  Reported reported;
  const PbReport sink = reporting_to(reported);
  pb::call(state_->table.report, state_->model, &sink);
  return reported;
}

Reported Session::verify(int64_t step) {
  Reported reported;
  const PbReport sink = reporting_to(reported);
  const PbStep request{PB_STEP_SIZE, state_->context.phase, step, state_->fields.data(), 1,
                       state_->loss};
  pb::call(state_->table.verify, state_->model, &request, &sink);
  return reported;
}

Reported Session::tune() {
  Reported reported;
  const PbReport sink = reporting_to(reported);
  pb::call(state_->backend.table.tune, state_->backend.device, &network_table, &state_->request,
           &sink);
  return reported;
}

std::vector<int32_t> precisions_of_cpu(Backend& cpu) {
  const Network copy{{{"input", pb::float32, {1}}},
                     [](pb::Graph& g) { g.output("y", g.input("input")); }};
  try {
    const Session session(cpu, copy, {.precision = PB_PRECISION_BF16, .phase = PB_PHASE_INFER});
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED ||
        !std::string_view(error.what()).starts_with("bf16 needs a CPU")) {
      throw;
    }
    return {PB_PRECISION_FP32};
  }
  return {PB_PRECISION_FP32, PB_PRECISION_BF16};
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected,
                      double least_norm) {
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(double{actual.at(i)} - expected[i], 2);
    norm += std::pow(double{expected[i]}, 2);
  }
  if (actual.size() != expected.size() || !std::isfinite(difference)) {
    return INFINITY;
  }
  return difference == 0 ? 0 : std::sqrt(difference) / std::max(std::sqrt(norm), least_norm);
}

}  // namespace testing
