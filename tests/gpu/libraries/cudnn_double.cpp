// Stands between a program and real cuDNN. Descriptors, heuristics and plans stay real, with a
// description of an H100 in place of the handle; only execution is ours.
#include "tests/gpu/libraries/cudnn_double.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <mutex>
#include <span>

#include "tests/gpu/emulator/device.hpp"
#include "tests/gpu/libraries/cudnn_record.hpp"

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

  Raw properties = nullptr;
  std::string refusal;
  std::mutex mutex;
  std::map<Raw, std::shared_ptr<Record>> records;
  PlanFacts last_plan;
  cudnnBackendNumericalNote_t planted_note{};
  std::set<int64_t> planted_in;

  Library() {
    std::ifstream file(PLUGBENCH_H100_JSON);
    const std::string json(std::istreambuf_iterator<char>(file), {});
    if (json.empty()) {
      throw std::runtime_error("cannot read " PLUGBENCH_H100_JSON);
    }
    if (create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties) != CUDNN_STATUS_SUCCESS ||
        set(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
            std::ssize(json), json.data()) != CUDNN_STATUS_SUCCESS ||
        finalize(properties) != CUDNN_STATUS_SUCCESS) {
      refusal = "cuDNN " + std::to_string(cudnnGetVersion()) + " refuses the description of a GPU";
    }
  }

  std::shared_ptr<Record> record(Raw descriptor) {
    const std::scoped_lock lock(mutex);
    return records.at(descriptor);
  }
};

// Never destroyed, since cuDNN may be gone by then.
Library& library() {
  static auto* const only = new Library;
  return *only;
}

size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 8;
    default: return 4;
  }
}

// Asks real cuDNN about a plan that it has just built.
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
  get(record.value<Raw>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), CUDNN_ATTR_ENGINECFG_ENGINE,
      CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
  get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &facts.engine_index);
  notes.resize(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   std::ssize(notes), notes.data()));
  get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &record.workspace_bytes);
  facts.notes = {notes.begin(), notes.end()};
  record.uses_tensor_cores = facts.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const std::scoped_lock lock(real.mutex);
  real.last_plan = facts;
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

void plant_note(cudnnBackendNumericalNote_t note, const std::set<int64_t>& engine_indices) {
  library().planted_note = note;
  library().planted_in = engine_indices;
}

}  // namespace doubles

using doubles::library;
using doubles::Raw;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (!library().refusal.empty()) {
    // CTest takes this line to mean that the test was skipped.
    std::printf("SKIPPED: %s\n", library().refusal.c_str());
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
    const std::scoped_lock lock(library().mutex);
    library().records[*descriptor] = std::make_shared<doubles::Record>(type);
  }
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Raw descriptor) {
  const std::scoped_lock lock(library().mutex);
  library().records.erase(descriptor);
  return library().destroy(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  const auto record = library().record(descriptor);
  const auto* bytes = static_cast<const std::byte*>(elements);
  record->values[name].assign(bytes, bytes + count * doubles::size_of(type));
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    record->parts[name].clear();
    for (Raw part : record->list<Raw>(name)) {
      record->parts[name].push_back(library().record(part));
    }
  }
  return type == CUDNN_TYPE_HANDLE ? CUDNN_STATUS_SUCCESS
                                   : library().set(descriptor, name, type, count, elements);
}

cudnnStatus_t cudnnBackendGetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* elements) {
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    // A configuration is for the graph that the heuristic was asked about.
    for (Raw configuration : std::span(static_cast<Raw*>(elements), most)) {
      library().record(configuration)->parts = library().record(descriptor)->parts;
    }
  }
  cudnnStatus_t status = library().get(descriptor, name, type, most, count, elements);
  if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    int64_t index = 0;
    int64_t one = 0;
    status = library().get(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &one,
                           &index);
    if (library().planted_in.contains(index) && *count < most) {
      static_cast<cudnnBackendNumericalNote_t*>(elements)[(*count)++] = library().planted_note;
    }
  }
  return status;
}

cudnnStatus_t cudnnBackendFinalize(Raw descriptor) {
  const auto record = library().record(descriptor);
  const bool is_plan = record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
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
