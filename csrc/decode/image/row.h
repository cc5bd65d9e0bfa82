// From a JPEG's bytes to a row of a batch: decoded, cropped, scaled, turned and normalised.
//
// Ownership: the caller owns the file and the row. Each thread keeps a few megabytes of buffers.
// Threads: any.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "decode/image/crop.h"
#include "decode/image/jpeg.h"

namespace fastread::image {

#ifdef HAVE_LIBJPEG
constexpr bool kDecodesJpeg = true;
#else
constexpr bool kDecodesJpeg = false;
#endif

struct Options {
  enum Crop { kCentre, kRandom, kWhole };
  enum Mode { kRgb, kGrey, kOtherMode };

  Size size;
  Crop crop = kCentre;
  Interval area = {1, 1};  // these two are for kRandom
  Interval ratio = {1, 1};
  bool flip = false;  // if the seed is odd
  Mode mode = kRgb;
  bool upright = true;
  bool channels_first = false;
  // For each channel, the float that each of the 256 values becomes. Empty for a row of bytes.
  std::vector<float> levels = {};
  uint64_t max_pixels = 0;

  size_t channels() const { return mode == kGrey ? 1 : 3; }
};

// Returns false for what it leaves to Pillow, to decode or to refuse: another format, CMYK, another
// mode, an unclear orientation, too many pixels. Throws DamagedImage, also for most of those, and
// std::invalid_argument if `row` is of the wrong size.
bool decode_jpeg(std::span<const uint8_t> file, const Options& options, uint64_t seed,
                 std::span<std::byte> row);

}  // namespace fastread::image
