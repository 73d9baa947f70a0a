// Gives every buffer its offset before anything is allocated.
#pragma once

#include "plugins/backends/device/program.hpp"

namespace engine {

// Buffers that are never alive together share memory, and a result takes the place of an
// overwritable operand that no later step reads. Returns the bytes of the arena.
//
// A step that takes over memory must wait for its last user. For a device that `overlaps_steps`,
// small buffers and those of the backward pass therefore stay taken a little longer.
uint64_t plan_arena(const Program& program, Buffers& buffers, bool overlaps_steps = false);

// Returns the bytes of the persistent block.
uint64_t plan_persistent(Buffers& buffers);

}  // namespace engine
