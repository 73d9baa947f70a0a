#include "core/check/edges.hpp"

#include <cmath>

#include "core/check/witness.hpp"
#include "core/experiment/value.hpp"

namespace plugbench::check {
namespace {

std::vector<Value> edges_of(const PbOption& option, const std::filesystem::path& scratch_folder) {
  constexpr double largest_exact = 0x1p53;
  const bool has_least = (option.flags & PB_OPTION_HAS_MINIMUM) != 0 &&
                         (option.flags & PB_OPTION_EXCLUDES_MINIMUM) == 0 &&
                         std::abs(option.minimum) <= largest_exact;
  std::vector<Value> values;
  if (option.type == PB_VALUE_BOOLEAN) {
    values = {false, true};
  } else if (option.type == PB_VALUE_PATH) {
    values.emplace_back((scratch_folder / "absent").string());
  } else if (option.type == PB_VALUE_TEXT) {
    for (const char* choice : std::span(option.choices, option.choice_count)) {
      values.emplace_back(std::string(choice));
    }
  } else if (option.type == PB_VALUE_INTEGER && has_least) {
    values.emplace_back(static_cast<int64_t>(std::ceil(option.minimum)));
  } else if (option.type == PB_VALUE_REAL && has_least) {
    values.emplace_back(option.minimum);
  }
  return values;
}

}  // namespace

Finding try_edges(const Component& component, const pb::Options& usual,
                  const std::filesystem::path& scratch_folder,
                  const std::function<void(const pb::Options&)>& create) {
  bool tried = false;
  for (const PbOption* option : std::span(component.raw->options, component.raw->option_count)) {
    for (const Value& value : edges_of(*option, scratch_folder)) {
      if (usual.has(option->name) && usual.all().at(option->name) == value) {
        continue;
      }
      announce_circumstance("with " + std::string(option->name) + "=" + value_to_text(value));
      tried = true;
      try {
        create(pb::Options(usual).set(option->name, value));
      } catch (const pb::Error&) {  // NOLINT(bugprone-empty-catch): a message is a fair answer
      }
    }
  }
  return tried ? passed() : moot();
}

}  // namespace plugbench::check
