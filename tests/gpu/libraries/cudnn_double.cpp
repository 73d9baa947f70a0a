// Stands between a program and real cuDNN. Descriptors, heuristics and plans stay real, with a
// description of a GPU in place of the handle; only execution is ours. Where a recording holds a
// heuristic's answer, that and its plans are replayed instead.
#include "tests/gpu/libraries/cudnn_double.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <mutex>
#include <span>

#include "tests/gpu/emulator/device.hpp"
#include "tests/gpu/libraries/cudnn_execute.hpp"
#include "tests/gpu/libraries/cudnn_operations.hpp"
#include "tests/gpu/libraries/cudnn_replay.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): cuDNN's header names it.
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace doubles {
namespace {

using Raw = cudnnBackendDescriptor_t;

template <class Function>
Function* next_definition(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// The C interface leaves nowhere else to keep this.
struct Library {
  decltype(&cudnnBackendCreateDescriptor) create =
      next_definition(cudnnBackendCreateDescriptor, "cudnnBackendCreateDescriptor");
  decltype(&cudnnBackendDestroyDescriptor) destroy =
      next_definition(cudnnBackendDestroyDescriptor, "cudnnBackendDestroyDescriptor");
  decltype(&cudnnBackendSetAttribute) set =
      next_definition(cudnnBackendSetAttribute, "cudnnBackendSetAttribute");
  decltype(&cudnnBackendGetAttribute) get =
      next_definition(cudnnBackendGetAttribute, "cudnnBackendGetAttribute");
  decltype(&cudnnBackendFinalize) finalize =
      next_definition(cudnnBackendFinalize, "cudnnBackendFinalize");

  std::string description;
  Raw properties = nullptr;
  std::string refusal;
  recording::Records records;
  std::mutex mutex;  // over `last_plan`
  PlanFacts last_plan;
  cudnnBackendNumericalNote_t planted_note{};
  std::set<int64_t> planted_in;
  bool compiles = false;

  Library() {
    // cuDNN loads and unloads this for many of its questions, which takes longer than answering.
    dlopen(("libnvrtc.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_LAZY);
    if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) {
      dlopen(PLUGBENCH_DRIVER_DOUBLE, RTLD_NOW);
    }
    std::ifstream h100(PLUGBENCH_H100_JSON);
    const std::string recorded = recorded_gpu();
    describe(!recorded.empty() ? recorded : std::string(std::istreambuf_iterator<char>(h100), {}));
  }

  void describe(const std::string& json) {
    description = json;
    if (create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties) != CUDNN_STATUS_SUCCESS ||
        fill(properties) != CUDNN_STATUS_SUCCESS || finalize(properties) != CUDNN_STATUS_SUCCESS) {
      refusal = "cuDNN " + std::to_string(cudnnGetVersion()) + " refuses the description of a GPU";
    }
  }

  cudnnStatus_t fill(Raw device) const {
    return set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
               std::ssize(description), description.data());
  }

  std::shared_ptr<Record> record(Raw descriptor) { return records.at(descriptor); }
};

// Never destroyed, since cuDNN may be gone by then.
Library& library() {
  static auto* const only = new Library;
  return *only;
}

void remember(const PlanFacts& facts, Record& plan) {
  plan.uses_tensor_cores = facts.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const std::scoped_lock lock(library().mutex);
  library().last_plan = facts;
}

void replay_plan(Record& plan) {
  const Record& configuration = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Record& engine = configuration.part(CUDNN_ATTR_ENGINECFG_ENGINE);
  const auto notes = engine.list<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
  plan.workspace_bytes = configuration.value<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
  plan.set<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, {plan.workspace_bytes});
  remember({engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX), {notes.begin(), notes.end()}},
           plan);
}

bool convolves(const Record& configuration) {
  return is_convolution(configuration.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                            .part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
}

bool is_left_uncompiled(Raw configuration) {
  Library& real = library();
  Raw engine = nullptr;
  if (real.compiles ||
      real.create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) != CUDNN_STATUS_SUCCESS) {
    return false;
  }
  std::vector<cudnnBackendBehaviorNote_t> notes(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  int64_t count = 0;
  const bool is_known =
      real.get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
               &engine) == CUDNN_STATUS_SUCCESS &&
      real.get(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, std::ssize(notes),
               &count, notes.data()) == CUDNN_STATUS_SUCCESS;
  real.destroy(engine);
  notes.resize(is_known ? count : 0);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

// Asks real cuDNN about a plan that it has just built, or about the engine of one that it has not.
cudnnStatus_t study(Raw plan, Record& record) {
  Library& real = library();
  Raw engine = nullptr;
  cudnnStatus_t status = real.create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  const auto get = [&](Raw from, Record::Attribute name, auto type, int64_t most, void* into) {
    int64_t count = 0;
    status =
        status == CUDNN_STATUS_SUCCESS ? real.get(from, name, type, most, &count, into) : status;
    return count;
  };
  PlanFacts facts;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  Raw configuration = record.value<Raw>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
  get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &facts.engine_index);
  notes.resize(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   std::ssize(notes), notes.data()));
  get(record.is_replayed ? configuration : plan,
      record.is_replayed ? CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE
                         : CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
      CUDNN_TYPE_INT64, 1, &record.workspace_bytes);
  record.set<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, {record.workspace_bytes});
  facts.notes = {notes.begin(), notes.end()};
  remember(facts, record);
  return status == CUDNN_STATUS_SUCCESS ? real.destroy(engine) : status;
}

}  // namespace

std::string cudnn_refusal() {
  return library().refusal;
}

PlanFacts last_plan() {
  const std::scoped_lock lock(library().mutex);
  return library().last_plan;
}

std::string gpu_description() {
  return library().description;
}

void compile_engines(bool compiles) {
  library().compiles = compiles;
}

void describe_gpu(const std::string& json) {
  library().describe(json);
}

void plant_note(cudnnBackendNumericalNote_t note, const std::set<int64_t>& engine_indices) {
  library().planted_note = note;
  library().planted_in = engine_indices;
}

}  // namespace doubles

using doubles::library;
using doubles::Raw;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (!library().refusal.empty()) {
    std::fprintf(stderr, "%s\n", library().refusal.c_str());
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Raw* descriptor) {
  const cudnnStatus_t status = library().create(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) {
    library().records.create(type, *descriptor);
  }
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Raw descriptor) {
  library().records.destroy(descriptor);
  return library().destroy(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  library().records.set(descriptor, name, type, count, elements);
  const auto record = library().record(descriptor);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    record->is_replayed = record->part(name).is_replayed;
  }
  if (name == CUDNN_ATTR_DEVICEPROP_HANDLE) {
    return library().fill(descriptor);
  }
  return type == CUDNN_TYPE_HANDLE || record->is_replayed
             ? CUDNN_STATUS_SUCCESS
             : library().set(descriptor, name, type, count, elements);
}

cudnnStatus_t cudnnBackendGetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* elements) {
  const auto record = library().record(descriptor);
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  if (record->is_replayed) {
    doubles::replay_attribute(library().records, *record, name, type, most, count, elements);
  } else if (name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE && doubles::convolves(*record) &&
             doubles::is_left_uncompiled(descriptor)) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  } else {
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
      // A configuration is for the graph that the heuristic was asked about.
      for (Raw configuration : std::span(static_cast<Raw*>(elements), most)) {
        library().record(configuration)->parts = record->parts;
      }
    }
    status = library().get(descriptor, name, type, most, count, elements);
  }
  if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    int64_t index = 0;
    int64_t one = 0;
    status = cudnnBackendGetAttribute(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64,
                                      1, &one, &index);
    if (library().planted_in.contains(index) && *count < most) {
      static_cast<cudnnBackendNumericalNote_t*>(elements)[(*count)++] = library().planted_note;
    }
  }
  return status;
}

cudnnStatus_t cudnnBackendFinalize(Raw descriptor) {
  const auto record = library().record(descriptor);
  const bool is_plan = record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if (is_plan && record->is_replayed) {
    doubles::replay_plan(*record);
    return CUDNN_STATUS_SUCCESS;
  }
  if (is_plan &&
      doubles::is_left_uncompiled(record->value<Raw>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG))) {
    record->is_replayed = true;
    return doubles::study(descriptor, *record);
  }
  if (record->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    const auto mode = record->value<int32_t>(CUDNN_ATTR_ENGINEHEUR_MODE);
    const char* failing = std::getenv(doubles::failing_heuristic_variable);
    if (failing != nullptr && failing == std::to_string(mode)) {
      return CUDNN_STATUS_INTERNAL_ERROR;
    }
    if (mode == CUDNN_HEUR_MODE_B && std::getenv(doubles::most_engines_variable) != nullptr) {
      return CUDNN_STATUS_NOT_SUPPORTED;
    }
    if (doubles::replay_heuristic(*record)) {
      return CUDNN_STATUS_SUCCESS;
    }
  }
  // The description stands in for the handle only where a handle was given.
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  if (record->values.contains(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) ||
      (record->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR &&
       record->part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
           .values.contains(CUDNN_ATTR_OPERATIONGRAPH_HANDLE))) {
    status = library().set(
        descriptor,
        is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
        CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &library().properties);
  }
  status = status == CUDNN_STATUS_SUCCESS ? library().finalize(descriptor) : status;
  return status == CUDNN_STATUS_SUCCESS && is_plan ? doubles::study(descriptor, *record) : status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Raw plan, Raw pack) {
  try {
    const auto work = doubles::work_of(library().record(plan), *library().record(pack));
    return emulator::enqueue(handle->stream, work) == cudaSuccess
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  } catch (const std::exception& error) {
    emulator::report_violation(std::string("cudnnBackendExecute: ") + error.what());
    return CUDNN_STATUS_BAD_PARAM;
  }
}
