// Reads the picture headers of MPEG-4 part 2 (XviD, DivX), where a packet need not be a frame.
//
// An AVI cannot reorder, so a "packed" stream stores a B-frame in the packet of the P-frame before
// it, and later a placeholder in the packet that this leaves over:
//
//   packets   I0 | P3 B1 | B2 | (none) | P6 B4 | B5 | (none)
//   pictures  I0 | P3    | B1 | B2     | P6    | B4 | B5
#pragma once

#include "stream.hpp"

namespace video {

// Leaves one picture in each packet, and sets its `key`, and its `frame` to its place in the order
// of showing. A packed picture with no packet left for it at the end is dropped, as players drop
// it. Adds the first headers to the parameters, so that a decoder can start at any key.
void unpack_mpeg4(Stream& stream);

}  // namespace video
