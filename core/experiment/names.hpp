// What experiment files and results call the values of a case's enumerations.
#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/experiment/case.hpp"

namespace plugbench {

template <class Value>
struct Named {
  std::string_view name;
  Value value;
};

inline constexpr std::array<Named<int32_t>, 4> precision_names{{{"fp32", PB_PRECISION_FP32},
                                                                {"tf32", PB_PRECISION_TF32},
                                                                {"bf16", PB_PRECISION_BF16},
                                                                {"fp16", PB_PRECISION_FP16}}};
inline constexpr std::array<Named<int32_t>, 2> phase_names{
    {{"train", PB_PHASE_TRAIN}, {"infer", PB_PHASE_INFER}}};
inline constexpr std::array<Named<int32_t>, 3> layout_names{{{"auto", PB_LAYOUT_AUTO},
                                                             {"nchw", PB_LAYOUT_CHANNELS_FIRST},
                                                             {"nhwc", PB_LAYOUT_CHANNELS_LAST}}};
inline constexpr std::array<Named<bool>, 2> algorithm_names{{{"fast", true}, {"direct", false}}};
inline constexpr std::array<Named<LoadMode>, 3> load_mode_names{{{"resident", LoadMode::resident},
                                                                 {"direct", LoadMode::direct},
                                                                 {"prefetch", LoadMode::prefetch}}};
inline constexpr std::array<Named<Decay>, 3> decay_names{
    {{"constant", Decay::constant}, {"step", Decay::step}, {"cosine", Decay::cosine}}};

template <class Value, size_t Count>
std::string name_of(const std::array<Named<Value>, Count>& names, Value value) {
  for (const Named<Value>& named : names) {
    if (named.value == value) {
      return std::string(named.name);
    }
  }
  throw std::invalid_argument("a case holds a value that has no name");
}

template <class Value, size_t Count>
Value value_named(const std::array<Named<Value>, Count>& names, std::string_view name) {
  for (const Named<Value>& named : names) {
    if (named.name == name) {
      return named.value;
    }
  }
  throw std::invalid_argument("'" + std::string(name) + "' names no value that is known");
}

inline constexpr const char* all_gpus = "all";  // in place of a back end's name

// As in "cuda:1".
inline std::string name_of(const DeviceChoice& device) {
  return device.index ? device.backend + ":" + std::to_string(*device.index) : device.backend;
}

// The inverse of name_of, for text that it wrote.
inline DeviceChoice device_named(const std::string& name) {
  const size_t colon = name.find(':');
  if (colon == std::string::npos) {
    return {name, std::nullopt};
  }
  return {name.substr(0, colon), std::stoi(name.substr(colon + 1))};
}

}  // namespace plugbench
