#include "plugins/backends/cuda/cudnn/engines.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "plugins/backends/cuda/cudnn/plan.hpp"

namespace gpu::cudnn {
namespace {

// From each heuristic: its first choices, which are often one engine with different knobs, and then
// its best for a few other engines.
constexpr size_t first_choices = 8;
constexpr size_t other_engines = 3;
// Each of these takes about a second to build.
constexpr size_t most_compiled = 2;
// Plain loops, too slow even to time.
constexpr int64_t generic_engine = 0;

struct Offer {
  Engine engine;
  int64_t index;
  bool is_compiled;
};

// Room for transposed or Winograd copies of the operands, and not for a whole unrolled input. It
// must not depend on free memory, which differs between the process that tunes and the one that
// runs.
uint64_t most_workspace_bytes(const Problem& problem) {
  return 3 * (problem.x.bytes() + problem.w.bytes() + problem.y.bytes()) + (uint64_t{256} << 20U);
}

bool is_allowed(cudnnBackendNumericalNote_t note, const engine::Settings& settings) {
  switch (note) {
    // On fp32 operands, this alone means TF32.
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return settings.precision != PB_PRECISION_FP32;
    // A 16-bit engine behind a conversion of fp32 operands. It is not what TF32 engines carry.
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: return false;
    // The parts of a split sum are added in the result's type, which costs an fp32 result nothing.
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      return settings.precision == PB_PRECISION_FP32 || settings.precision == PB_PRECISION_TF32;
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: return settings.fast_algorithms;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return !settings.deterministic;
    default: return true;
  }
}

// A later library may know more notes and knobs than these headers do.
constexpr int64_t most_notes = 32;
constexpr int64_t most_knobs = CUDNN_KNOB_TYPE_COUNTS;

std::map<int, int64_t> knobs_of(const Descriptor& configuration) {
  std::map<int, int64_t> knobs;
  for (const Descriptor& knob : configuration.parts(
           CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, most_knobs)) {
    knobs[knob.value<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)] =
        knob.value<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  return knobs;
}

std::optional<Offer> inspect(const Descriptor& configuration, uint64_t most_bytes,
                             const engine::Settings& settings) {
  const Descriptor engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  if (!std::ranges::all_of(
          engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, most_notes),
          [&](auto note) { return is_allowed(note, settings); })) {
    return std::nullopt;
  }
  const auto index = engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  std::string name = "eng" + std::to_string(index);
  for (const auto& [knob, value] : knobs_of(configuration)) {
    // A texture object is made on the host at each call, which a CUDA graph would not repeat.
    if (knob == CUDNN_KNOB_TYPE_USE_TEX && value != 0) {
      return std::nullopt;
    }
    name += "_k" + std::to_string(knob) + "=" + std::to_string(value);
  }
  const bool is_compiled = std::ranges::count(engine.values<cudnnBackendBehaviorNote_t>(
                                                  CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, most_notes),
                                              CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  const auto workspace_bytes = configuration.value<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
  if (std::cmp_greater(workspace_bytes, most_bytes)) {
    return std::nullopt;
  }
  return Offer{{name, configuration}, index, is_compiled};
}

// Runs `body`, and carries on after any error. One that is more than a lack of support is kept.
template <class Body>
void carry_on(std::string& failure, const Body& body) {
  try {
    body();
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      failure = error.what();
    }
  }
}

std::vector<Offer> ask(const std::function<Descriptor()>& graph, cudnnBackendHeurMode_t mode,
                       uint64_t most_bytes, const engine::Settings& settings,
                       std::string& failure) {
  std::vector<Descriptor> configurations;
  carry_on(failure, [&] {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph())
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
        .finalize("asking for engines");
    configurations =
        heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                        heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  });
  std::vector<Offer> offers;
  for (const Descriptor& configuration : configurations) {
    carry_on(failure, [&] {
      if (const std::optional<Offer> offer = inspect(configuration, most_bytes, settings)) {
        offers.push_back(*offer);
      }
    });
  }
  return offers;
}

std::vector<Offer> ask(cudnnHandle_t handle, cudnnBackendHeurMode_t mode, const Problem& problem,
                       const engine::Settings& settings, std::string& failure) {
  return ask([&] { return graph_of(handle, problem); }, mode, most_workspace_bytes(problem),
             settings, failure);
}

std::vector<Engine> with_failure(std::vector<Engine> engines, const std::string& failure) {
  if (!failure.empty()) {
    engines.push_back({"heuristics", Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR), failure});
  }
  return engines;
}

}  // namespace

std::vector<Engine> likely_engines(cudnnHandle_t handle, const Problem& problem,
                                   const engine::Settings& settings) {
  std::vector<Engine> engines;
  std::set<std::string> names;
  std::set<int64_t> indices;
  size_t compiled = 0;
  std::string failure;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B}) {
    size_t taken = 0;
    for (const Offer& offer : ask(handle, mode, problem, settings, failure)) {
      const bool is_wanted = taken < first_choices || (taken < first_choices + other_engines &&
                                                       !indices.contains(offer.index));
      if (!is_wanted || (offer.index == generic_engine && !offer.is_compiled) ||
          (offer.is_compiled && compiled == most_compiled)) {
        continue;
      }
      ++taken;
      if (names.insert(offer.engine.name).second) {
        indices.insert(offer.index);
        compiled += offer.is_compiled ? 1 : 0;
        engines.push_back(offer.engine);
      }
    }
  }
  return with_failure(engines, failure);
}

std::vector<Engine> leading_engines(const std::function<Descriptor()>& graph,
                                    const engine::Settings& settings, uint64_t most_bytes,
                                    size_t count) {
  std::vector<Engine> engines;
  std::string failure;
  for (const Offer& offer : ask(graph, CUDNN_HEUR_MODE_A, most_bytes, settings, failure)) {
    if (engines.size() < count &&
        std::ranges::count(engines, offer.engine.name, &Engine::name) == 0) {
      engines.push_back(offer.engine);
    }
  }
  return with_failure(engines, failure);
}

std::vector<Engine> fallback_engines(cudnnHandle_t handle, const Problem& problem,
                                     const engine::Settings& settings) {
  std::vector<Engine> engines;
  std::string failure;
  for (const Offer& offer : ask(handle, CUDNN_HEUR_MODE_FALLBACK, problem, settings, failure)) {
    engines.push_back(offer.engine);
  }
  return with_failure(engines, failure);
}

}  // namespace gpu::cudnn
