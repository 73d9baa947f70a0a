// The pretraining task: is this clip in order, or shuffled?
#pragma once

#include <array>
#include <plugbench/random.hpp>

#include "clip.hpp"

namespace video {

// The frame of the original that each frame of the result is.
using FrameOrder = std::array<int64_t, clip_frames>;

// Averages the first 6, the next 5 and the last 5 frames. The Euclidean norms of the two
// differences, each divided by the pixels of a frame, must sum to over 0.4.
bool has_motion(const uint8_t* clip);

// Keeps 1 to 3 frames at each end, and permutes 2 to 5 pieces of the rest. Never the identity.
FrameOrder draw_shuffle(pb::Random random);

void reorder(uint8_t* clip, const FrameOrder& order);

}  // namespace video
