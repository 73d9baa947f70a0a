// What a test may ask of the double of cuDNN.
#pragma once

#include <cudnn_graph.h>

#include <set>
#include <string>

namespace doubles {

// Why the installed cuDNN cannot plan without a GPU, or "" if it can.
std::string cudnn_refusal();

// While this holds the number of a heuristic's mode, that mode fails with an internal error.
constexpr const char* failing_heuristic_variable = "PLUGBENCH_CUDNN_FAILING_HEURISTIC";

// While this holds a number, the back end is given only so many engines for each question, and all
// from the quicker of the two heuristics.
constexpr const char* most_engines_variable = "PLUGBENCH_EMULATOR_ENGINES";

// Some engines are compiled at run time, which takes half a second for each. Until this is called,
// convolutions are not offered them, and attention has a plan wherever the heuristic offers one.
void compile_engines(bool compiles);

// While this holds two numbers, the first of cuDNN's pointwise modes is run as the second.
constexpr const char* mistaken_mode_variable = "PLUGBENCH_CUDNN_MISTAKEN_MODE";

// What real cuDNN says of the engine of a plan.
struct PlanFacts {
  int64_t engine_index = -1;
  std::set<cudnnBackendNumericalNote_t> notes;
};

// Of the last plan that was built.
PlanFacts last_plan();

// Of the GPU that cuDNN plans for, as JSON.
std::string gpu_description();
void describe_gpu(const std::string& json);

// Until the next call, these engines claim this note beside their own.
void plant_note(cudnnBackendNumericalNote_t note, const std::set<int64_t>& engine_indices);

}  // namespace doubles
