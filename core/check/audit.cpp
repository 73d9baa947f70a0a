#include "core/check/audit.hpp"

#include <algorithm>

#include "core/check/witness.hpp"

namespace plugbench::check {
namespace {

// A NaN in every real type, which spreads to whatever reads it. Adding to a NaN leaves no trace, so
// the other paint is a small number.
constexpr uint8_t nan_paint = 0xff;
constexpr uint8_t small_paint = 0x2b;

using Contents = std::vector<Bytes>;

bool holds_result(const Operand& operand) {
  return operand.right == Right::update || operand.right == Right::overwrite;
}

Contents run_painted(const std::string& slot, const std::vector<Operand>& operands,
                     const Contents& before, uint8_t paint, const std::function<void()>& call) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto [buffer, right] = operands[i];
    buffer->paint_guards(paint);
    if (right == Right::update) {
      std::ranges::copy(before[i], buffer->bytes().begin());
    } else if (right != Right::read) {
      std::ranges::fill(buffer->bytes(), paint);
    }
  }
  call();
  Contents results;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Buffer& buffer = *operands[i].buffer;
    if (const std::optional<std::string> place = buffer.trespass(paint)) {
      fail(slot + " wrote outside its buffers, " + *place,
           operands[i].right == Right::scratch
               ? "stay within the bytes that the call is given; a layer's plan can ask for more"
               : "check the loop's bounds, its last partial piece and the size of an element");
    }
    if (const auto changed =
            operands[i].right == Right::read ? first_difference(buffer, before[i]) : std::nullopt) {
      fail(slot + " wrote to " + buffer.element_name(*changed) + ", which it may only read",
           "others read it too; work on a copy");
    }
    results.push_back(holds_result(operands[i]) ? buffer.copy() : Bytes());
  }
  return results;
}

std::optional<int64_t> first_unwritten(const Buffer& buffer, const Bytes& over_nan,
                                       const Bytes& over_small) {
  const auto size = static_cast<size_t>(pb::size_of(buffer.type()));
  for (size_t first = 0; first < over_nan.size(); first += size) {
    size_t painted = 0;
    while (painted < size && over_nan[first + painted] == nan_paint &&
           over_small[first + painted] == small_paint) {
      ++painted;
    }
    if (painted == size) {
      return first / size;
    }
  }
  return std::nullopt;
}

}  // namespace

void audit(const std::string& slot, const std::vector<Operand>& operands,
           const std::function<void()>& call) {
  Contents before;
  for (const auto [buffer, right] : operands) {
    before.push_back(right == Right::read || right == Right::update ? buffer->copy() : Bytes());
  }
  const Contents over_small = run_painted(slot, operands, before, small_paint, call);
  const Contents over_nan = run_painted(slot, operands, before, nan_paint, call);
  // A call that never repeats itself is another check's to find.
  const bool repeats = run_painted(slot, operands, before, small_paint, call) == over_small;

  for (size_t i = 0; i < operands.size(); ++i) {
    const Buffer& buffer = *operands[i].buffer;
    if (operands[i].right != Right::overwrite) {
      continue;
    }
    if (const auto unwritten = first_unwritten(buffer, over_nan[i], over_small[i])) {
      fail(slot + " did not overwrite " + buffer.element_name(*unwritten),
           "set every element, zeros too, and never add to what is there: the memory is not "
           "cleared between calls");
    }
  }
  for (size_t i = 0; repeats && i < operands.size(); ++i) {
    const Buffer& buffer = *operands[i].buffer;
    if (const auto changed =
            holds_result(operands[i]) ? first_difference(buffer, over_nan[i]) : std::nullopt) {
      fail(slot + " read undefined memory: " + buffer.element_name(*changed) + " depends on it",
           "write a result or a workspace before reading or adding to it, and read nothing "
           "outside a buffer");
    }
  }
}

}  // namespace plugbench::check
