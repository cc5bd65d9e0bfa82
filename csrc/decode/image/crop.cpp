#include "decode/image/crop.h"

#include <algorithm>
#include <cmath>

namespace fastread::image {
namespace {

constexpr int kAttempts = 10;  // part of the distribution: what fails them all is cropped centrally

// SplitMix64. The standard library's distributions differ from one library to the next.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  double between(double low, double high) {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return low + (high - low) * std::ldexp((bits ^ (bits >> 31)) >> 11, -53);
  }

 private:
  uint64_t state_;
};

Interval centred(double whole, double part) { return {(whole - part) / 2, (whole + part) / 2}; }

// `part` whole pixels, `fraction` of the way along the `places` where they could start.
Interval placed(double part, double places, double fraction) {
  const double start = std::floor(places * fraction);
  return {start, start + part};
}

}  // namespace

Box centre_box(Size image, Size target) {
  const double height = image.height, width = image.width;
  return {centred(height, std::min(height, width * target.height / target.width)),
          centred(width, std::min(width, height * target.width / target.height))};
}

Box random_box(Size image, Interval area, Interval ratio, uint64_t seed) {
  const double height = image.height, width = image.width;
  Random random(seed);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double pixels = height * width * random.between(area.start, area.stop);
    const double shape = std::exp(random.between(std::log(ratio.start), std::log(ratio.stop)));
    const double rows = std::nearbyint(std::sqrt(pixels / shape));
    const double columns = std::nearbyint(std::sqrt(pixels * shape));
    if (0 < rows && rows <= height && 0 < columns && columns <= width) {
      return {placed(rows, height - rows + 1, random.between(0, 1)),
              placed(columns, width - columns + 1, random.between(0, 1))};
    }
  }
  const double rows = std::clamp(std::nearbyint(width / ratio.start), 1.0, height);
  const double columns = std::clamp(std::nearbyint(height * ratio.stop), 1.0, width);
  return {placed(rows, height - rows, 0.5), placed(columns, width - columns, 0.5)};
}

}  // namespace fastread::image
