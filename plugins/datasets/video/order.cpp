#include "order.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <plugbench/portable.hpp>
#include <vector>

namespace video {
namespace {

constexpr double least_motion = 0.4;

// Draws one number after another.
class Dice {
 public:
  explicit Dice(pb::Random random) : random_(random) {}

  int64_t between(int64_t least, int64_t most) {
    return least + random_.below(most - least + 1, throws_++);
  }

  void shuffle(std::vector<int64_t>& values) {
    for (int64_t i = std::ssize(values) - 1; i > 0; --i) {
      std::swap(values[i], values[between(0, i)]);
    }
  }

 private:
  pb::Random random_;
  int64_t throws_ = 0;
};

std::vector<int64_t> numbers(int64_t begin, int64_t end) {
  std::vector<int64_t> values(end - begin);
  std::iota(values.begin(), values.end(), begin);
  return values;
}

template <int First, int Count>
int32_t sum_of_frames(const uint8_t* pixel) {
  int32_t sum = 0;
  for (int frame = First; frame < First + Count; ++frame) {
    sum += pixel[frame * plane_bytes];
  }
  return sum;
}

}  // namespace

bool has_motion(const uint8_t* clip) {
  // Thirty times a mean of 5 or 6 bytes is whole, so these sums are exact.
  int64_t early = 0;
  int64_t late = 0;
  pb::vectorized([&] {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < plane_bytes; ++i) {
        const uint8_t* pixel = clip + channel * channel_bytes + i;
        const int32_t middle = 6 * sum_of_frames<6, 5>(pixel);
        const int64_t before = middle - 5 * sum_of_frames<0, 6>(pixel);
        const int64_t after = middle - 6 * sum_of_frames<11, 5>(pixel);
        early += before * before;
        late += after * after;
      }
    }
  });
  return (std::sqrt(early) + std::sqrt(late)) / 30 / plane_bytes > least_motion;
}

FrameOrder draw_shuffle(pb::Random random) {
  Dice dice(random);
  const int64_t begin = dice.between(1, 3);
  const int64_t end = clip_frames - dice.between(1, 3);
  const int64_t piece_count = dice.between(2, 5);

  std::vector<int64_t> edges = numbers(begin + 1, end);
  dice.shuffle(edges);
  edges.resize(piece_count - 1);
  edges.insert(edges.end(), {begin, end});
  std::ranges::sort(edges);

  std::vector<int64_t> pieces = numbers(0, piece_count);
  while (std::ranges::is_sorted(pieces)) {
    dice.shuffle(pieces);
  }

  FrameOrder order{};
  std::iota(order.begin(), order.end(), 0);
  int64_t place = begin;
  for (const int64_t piece : pieces) {
    for (int64_t frame = edges[piece]; frame < edges[piece + 1]; ++frame) {
      order[place++] = frame;
    }
  }
  return order;
}

void reorder(uint8_t* clip, const FrameOrder& order) {
  for (uint8_t* channel = clip; channel < clip + clip_bytes; channel += channel_bytes) {
    const std::vector<uint8_t> before(channel, channel + channel_bytes);
    for (int64_t frame = 0; frame < clip_frames; ++frame) {
      std::copy_n(before.begin() + order[frame] * plane_bytes, plane_bytes,
                  channel + frame * plane_bytes);
    }
  }
}

}  // namespace video
