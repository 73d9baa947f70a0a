#include "plugins/backends/passes/memory_plan.hpp"

#include <algorithm>
#include <map>

#include "plugins/backends/passes/occupancy.hpp"

namespace engine {
namespace {

// A run of buffers that take one another's place.
struct Tenancy {
  uint64_t bytes;
  size_t first_step;
  size_t last_step;
  std::vector<BufferId> buffers;
};

// Sizes that overflow stay huge, so that they are refused.
uint64_t end_of(uint64_t offset, uint64_t bytes) {
  return std::min(offset + aligned(bytes), uint64_t{1} << 62U);
}

std::vector<Tenancy> find_tenancies(const Program& program, Buffers& buffers) {
  std::map<BufferId, size_t> last_use;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    last_use[program.steps[i].workspace.buffer] = i;
    for (const Tensor& operand : program.steps[i].operands) {
      last_use[operand.buffer] = i;
    }
  }
  // Every round of decoding reads again what was made before the first.
  for (size_t i = 0; i < program.first_decode_step(); ++i) {
    for (const Tensor& operand : program.steps[i].operands) {
      if (size_t& last = last_use[operand.buffer]; last >= program.first_decode_step()) {
        last = program.steps.size();
      }
    }
  }
  for (const Tensor& output : program.outputs) {
    last_use[output.buffer] = program.steps.size();
  }

  std::vector<Tenancy> tenancies;
  std::map<BufferId, size_t> tenancy_of;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    Tensors used = step.operands;
    used.push_back(step.workspace);
    for (const Tensor& tensor : used) {
      const BufferId id = tensor.buffer;
      if (!tensor || buffers[id].storage != Storage::arena || tenancy_of.contains(id)) {
        continue;
      }
      const auto can_take = [&](const std::pair<Tensor, Tensor>& pair) {
        const BufferId source = pair.first.buffer;
        return pair.second.buffer == id && tenancy_of.contains(source) && last_use[source] == i &&
               buffers[source].bytes == buffers[id].bytes;
      };
      if (const auto taken = std::ranges::find_if(step.overwritable, can_take);
          taken != step.overwritable.end()) {
        tenancy_of[id] = tenancy_of[taken->first.buffer];
      } else {
        tenancy_of[id] = tenancies.size();
        tenancies.push_back({buffers[id].bytes, i, i});
      }
      tenancies[tenancy_of[id]].last_step = last_use[id];
      tenancies[tenancy_of[id]].buffers.push_back(id);
    }
  }
  return tenancies;
}

void prolong(Tenancy& tenancy, const Program& program) {
  constexpr size_t extra_steps = 8;
  // A kernel on more than this fills a GPU by itself.
  constexpr uint64_t most_small_bytes = uint64_t{4} << 20U;
  if (tenancy.last_step >= program.steps.size()) {
    return;
  }
  const bool goes_back =
      program.phase == PB_PHASE_TRAIN && program.steps[tenancy.last_step].pass != Pass::forward;
  if (goes_back || tenancy.bytes <= most_small_bytes) {
    tenancy.last_step = std::min(tenancy.last_step + extra_steps, program.steps.size());
  }
}

}  // namespace

uint64_t plan_arena(const Program& program, Buffers& buffers, bool overlaps_steps) {
  std::vector<Tenancy> tenancies = find_tenancies(program, buffers);
  if (overlaps_steps) {
    std::ranges::for_each(tenancies, [&](Tenancy& each) { prolong(each, program); });
  }
  std::ranges::stable_sort(tenancies, std::greater<>(), &Tenancy::bytes);
  Occupancy occupancy(program.steps.size() + 1);
  // Every gap is tried for up to 2,048 tenancies. Beyond, all searches share a fixed effort.
  const size_t most_tries = std::max<size_t>(16, (size_t{1} << 22U) / (tenancies.size() + 1));
  uint64_t total = 0;
  // Largest first, each into the lowest gap among those that are alive with it.
  for (const auto& [bytes, first_step, last_step, ids] : tenancies) {
    const uint64_t offset =
        occupancy.free_offset(first_step, last_step, end_of(0, bytes), most_tries);
    occupancy.take(first_step, last_step, offset, end_of(offset, bytes));
    for (const BufferId id : ids) {
      buffers[id].offset = offset;
    }
    total = std::max(total, end_of(offset, bytes));
  }
  return total;
}

uint64_t plan_persistent(Buffers& buffers) {
  uint64_t total = 0;
  for (Buffer& buffer : buffers.all()) {
    if (buffer.storage == Storage::persistent && buffer.whole < 0) {
      buffer.offset = total;
      total = end_of(total, buffer.bytes);
    }
  }
  for (Buffer& buffer : buffers.all()) {
    if (buffer.whole >= 0) {
      buffer.offset = buffers[buffer.whole].offset + buffer.offset_in_whole;
    }
  }
  return total;
}

}  // namespace engine
