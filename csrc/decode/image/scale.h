// Scales a region of a decoded image with an antialiased bilinear filter.
//
// The result is within one level of Pillow's `resize(..., BILINEAR, box)`. Pillow works a channel
// at a time, and takes about as long to scale a photograph as to decode it; this works on vectors.
//
// The caller owns both buffers. There is no shared state, so any thread may call.
#pragma once

#include "decode/image/crop.h"

namespace fastread::image {

// A pixel is four bytes, as Pillow holds it: red, green, blue and one unused.
struct Source {
  const uint8_t* pixels;
  size_t height;
  size_t width;
  size_t stride;  // bytes from one row to the next
};

// Rows end to end. A pixel is three bytes.
struct Target {
  uint8_t* pixels;
  size_t height;
  size_t width;
  bool reverses_rows;
  bool reverses_columns;
};

// Fills `target` from the region `box` of `source`. Throws std::invalid_argument if the region is
// empty or leaves the source.
void scale(Source source, Box box, Target target);
// The same bytes, as a CPU without AVX2 computes them.
void scale_portably(Source source, Box box, Target target);

}  // namespace fastread::image
