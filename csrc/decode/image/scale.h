// Scales a region of a decoded image with an antialiased bilinear filter.
//
// The result is within one level of Pillow's `resize(..., BILINEAR, box)`. Pillow works a channel
// at a time, and takes about as long to scale a photograph as to decode it; this works on vectors.
//
// The caller owns both buffers. There is no shared state, so any thread may call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastread::image {

// A part of one axis, in pixels. Pixel i covers [i, i + 1).
struct Interval {
  double start;
  double stop;
};

// Rows end to end. A pixel is four bytes, as Pillow holds it: red, green, blue and one unused.
struct Source {
  const uint8_t* pixels;
  size_t height;
  size_t width;
};

// Rows end to end. A pixel is three bytes.
struct Target {
  uint8_t* pixels;
  size_t height;
  size_t width;
};

// Fills `target` from the region `rows` by `columns` of `source`. Throws std::invalid_argument if
// the region is empty or leaves the source.
void scale(Source source, Interval rows, Interval columns, Target target);

}  // namespace fastread::image
