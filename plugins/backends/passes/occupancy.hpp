// Which bytes of the arena are taken at which steps. Neither call takes longer with more buffers
// than the logarithm of their number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace engine {

class Occupancy {
 public:
  explicit Occupancy(size_t steps);

  // The lowest offset that is free from the first step to the last. Once it has passed over
  // `most_tries` gaps, it gives the offset above them all.
  [[nodiscard]] uint64_t free_offset(size_t first, size_t last, uint64_t bytes,
                                     size_t most_tries) const;
  void take(size_t first, size_t last, uint64_t begin, uint64_t end);

 private:
  // Ends by their beginnings. Ranges that touch are one.
  using Ranges = std::map<uint64_t, uint64_t>;
  // A node of a segment tree over the steps.
  struct Span {
    Ranges throughout;
    Ranges at_some_time;
  };

  // Calls body(span, is_inside) for the largest spans inside the steps, and for those that hold
  // the first step or the last.
  template <class Body>
  void for_each_span(size_t first, size_t last, const Body& body) const;

  std::vector<Span> spans_;
};

}  // namespace engine
