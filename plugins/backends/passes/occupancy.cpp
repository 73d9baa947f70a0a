#include "plugins/backends/passes/occupancy.hpp"

#include <algorithm>
#include <bit>

namespace engine {
namespace {

void add_range(std::map<uint64_t, uint64_t>& ranges, uint64_t begin, uint64_t end) {
  auto next = ranges.upper_bound(begin);
  const bool continues = next != ranges.begin() && std::prev(next)->second >= begin;
  uint64_t& joined = (continues ? std::prev(next) : ranges.emplace_hint(next, begin, end))->second;
  for (joined = std::max(joined, end); next != ranges.end() && next->first <= joined;) {
    joined = std::max(joined, next->second);
    next = ranges.erase(next);
  }
}

}  // namespace

Occupancy::Occupancy(size_t steps) : spans_(2 * std::bit_ceil(steps)) {}

template <class Body>
void Occupancy::for_each_span(size_t first, size_t last, const Body& body) const {
  const size_t leaves = spans_.size() / 2;
  for (size_t low = leaves + first, high = leaves + last + 1; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1) {
      body(low++, true);
    }
    if (high % 2 == 1) {
      body(--high, true);
    }
  }
  for (size_t low = (leaves + first) / 2, high = (leaves + last) / 2; low > 0;
       low /= 2, high /= 2) {
    body(low, false);
    if (high != low) {
      body(high, false);
    }
  }
}

uint64_t Occupancy::free_offset(size_t first, size_t last, uint64_t bytes,
                                size_t most_tries) const {
  std::vector<const Ranges*> taken;
  uint64_t top = 0;
  for_each_span(first, last, [&](size_t span, bool is_inside) {
    if (const Ranges& ranges = is_inside ? spans_[span].at_some_time : spans_[span].throughout;
        !ranges.empty()) {
      taken.push_back(&ranges);
      top = std::max(top, ranges.rbegin()->second);
    }
  });
  uint64_t offset = 0;
  for (size_t tries = 0; tries < most_tries; ++tries) {
    const uint64_t tried = offset;
    for (const Ranges* ranges : taken) {
      if (const auto above = ranges->lower_bound(offset + bytes); above != ranges->begin()) {
        offset = std::max(offset, std::prev(above)->second);
      }
    }
    if (offset == tried) {
      return offset;
    }
  }
  return top;
}

void Occupancy::take(size_t first, size_t last, uint64_t begin, uint64_t end) {
  for_each_span(first, last, [&](size_t span, bool is_inside) {
    add_range(spans_[span].at_some_time, begin, end);
    if (is_inside) {
      add_range(spans_[span].throughout, begin, end);
    }
  });
}

}  // namespace engine
