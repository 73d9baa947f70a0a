#include "plugins/backends/oracle/samples.hpp"

#include <algorithm>
#include <numeric>
#include <plugbench/random.hpp>
#include <set>

namespace oracle {
namespace {

constexpr int from_anywhere = 24;
constexpr int on_each_face = 2;
constexpr int at_the_very_end = 8;
constexpr int64_t small_enough_for_all = 64;
constexpr size_t channel_axis = 1;

enum class Pick { first, last, any };

}  // namespace

std::vector<int64_t> samples_of(const pb::Shape& shape, uint64_t seed,
                                const std::vector<size_t>& sparse_axes) {
  if (const int64_t count = pb::element_count(shape);
      count <= small_enough_for_all && sparse_axes.empty()) {
    std::vector<int64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const pb::Random random(seed);
  int64_t draws = 0;
  std::set<int64_t> chosen;
  const auto add = [&](const auto& pick) {
    int64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      // There are only two different draws on a sparse axis.
      const bool sparse = std::ranges::count(sparse_axes, axis) > 0;
      const int64_t draw = sparse ? static_cast<int64_t>(random.below(2, ++draws)) : ++draws;
      const auto any =
          static_cast<int64_t>(random.fork(static_cast<int64_t>(axis)).below(shape[axis], draw));
      const Pick how = pick(axis);
      index = index * shape[axis] +
              (how == Pick::any ? any : (how == Pick::first ? 0 : shape[axis] - 1));
    }
    chosen.insert(index);
  };

  for (size_t corner = 0; corner < size_t{1} << std::min<size_t>(shape.size(), 5); ++corner) {
    const auto side = [corner](size_t axis) {
      return (corner >> axis) % 2 == 0 ? Pick::first : Pick::last;
    };
    add(side);
    // An activation may hide the one channel, so each corner is also met in another.
    if (side(channel_axis) == Pick::first) {
      add([&](size_t axis) { return axis == channel_axis ? Pick::any : side(axis); });
    }
  }
  for (size_t face = 0; face < 2 * shape.size(); ++face) {
    for (int i = 0; i < on_each_face; ++i) {
      add([face](size_t axis) {
        return axis != face / 2 ? Pick::any : (face % 2 == 0 ? Pick::first : Pick::last);
      });
    }
  }
  for (int i = 0; i < at_the_very_end; ++i) {
    add([](size_t axis) { return axis == channel_axis ? Pick::any : Pick::last; });
  }
  for (int i = 0; i < from_anywhere; ++i) {
    add([](size_t /*axis*/) { return Pick::any; });
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace oracle
