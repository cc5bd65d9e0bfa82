// Which part of an image is kept. Pure functions, so any thread may call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastread::image {

struct Size {
  size_t height;
  size_t width;
};

// A part of one axis, in pixels. Pixel i covers [i, i + 1).
struct Interval {
  double start;
  double stop;

  double length() const { return stop - start; }
};

struct Box {
  Interval rows;
  Interval columns;
};

// The largest centred box with the proportions of `target`.
Box centre_box(Size image, Size target);

// A box of whole pixels, distributed as those of torchvision's RandomResizedCrop: `area` bounds its
// share of the image, and `ratio`, which is positive, its width over its height.
Box random_box(Size image, Interval area, Interval ratio, uint64_t seed);

}  // namespace fastread::image
