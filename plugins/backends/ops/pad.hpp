// What other ops need to know of padding.
#pragma once

#include "plugins/backends/graph/graph.hpp"
#include "plugins/backends/graph/window.hpp"

namespace engine {

// Where `x` is another value with a narrow border of zeros on its spatial axes, gives that value
// and adds the border to a convolution's own padding, which costs no copy. Otherwise it gives `x`.
Value absorb_zero_padding(const Builder& builder, Value x, Window& window);

}  // namespace engine
