// The pictures among the cases' artifacts, embedded in the page.
#pragma once

#include "core/views/figures.hpp"

namespace plugbench {

// Reads only PNG files that are inside their run's folder, links resolved, and only a few megabytes
// of them. A caption names each that is left out, and why.
Figures picture_figures(const Digest& digest);

}  // namespace plugbench
