// Holds one call to the rights that it has over each of its buffers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/check/buffer.hpp"

namespace plugbench::check {

enum class Right {
  read,       // and never write
  update,     // read, and leave a result
  overwrite,  // leave a result in every element, whatever was there
  scratch,    // anything, but it is undefined on entry
};

struct Operand {
  Buffer* buffer;
  Right right;
};

// Runs `call` a few times, with different paint in the guard zones and in all that is undefined on
// entry. Fails the check for a stray write, a changed input, an unwritten result, or a result that
// depends on the paint. `slot` is how messages name the call.
void audit(const std::string& slot, const std::vector<Operand>& operands,
           const std::function<void()>& call);

}  // namespace plugbench::check
