#include "decode/image/scale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

namespace fastread::image {
namespace {

constexpr size_t kSourceChannels = 4;
constexpr size_t kTargetChannels = 3;
// Rows blended across together. They share the weights, and their sums don't wait for each other.
constexpr size_t kBandRows = 4;
constexpr size_t kLanes = 8;  // floats in an AVX2 register
// Vectors blended down together: as many sums as keep the adders busy and stay in registers.
constexpr size_t kStripVectors = 4;

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));
using Band = std::array<std::vector<float>, kBandRows>;
using Pixel = float __attribute__((vector_size(kSourceChannels * sizeof(float))));

// For each target pixel of one axis, the weights of a run of source pixels. All runs are of one
// length, so that the loops over them are predictable.
class Filter {
 public:
  Filter(size_t source_length, Interval part, size_t target_length) : firsts_(target_length) {
    if (!(0 <= part.start && part.start < part.stop && part.stop <= source_length)) {
      throw std::invalid_argument("the region to scale is empty or leaves the image");
    }
    const double step = (part.stop - part.start) / target_length;
    const double radius = std::max(step, 1.0);
    taps_ = std::min(static_cast<size_t>(std::ceil(2 * radius)), source_length);
    weights_.resize(target_length * taps_);

    for (size_t i = 0; i < target_length; ++i) {
      const double centre = part.start + (i + 0.5) * step - 0.5;  // as an index of the source
      firsts_[i] = std::clamp<double>(std::floor(centre - radius) + 1, 0, source_length - taps_);
      const std::span<float> run(&weights_[i * taps_], taps_);
      double total = 0;
      for (size_t tap = 0; tap < taps_; ++tap) {
        total += run[tap] = std::max(0.0, 1 - std::abs(firsts_[i] + tap - centre) / radius);
      }
      for (float& weight : run) weight /= total;
    }
  }

  size_t first(size_t i) const { return firsts_[i]; }
  std::span<const float> weights(size_t i) const { return {&weights_[i * taps_], taps_}; }

  // The source pixels that any run covers.
  size_t start() const { return firsts_.front(); }
  size_t stop() const { return firsts_.back() + taps_; }

 private:
  size_t taps_;
  std::vector<size_t> firsts_;
  std::vector<float> weights_;
};

// `sums` becomes the weighted sum of the rows that start at `top`, `stride` bytes apart.
void blend_rows(const uint8_t* top, size_t stride, std::span<const float> weights,
                std::span<float> sums) {
  size_t done = 0;
  for (; done + kStripVectors * kLanes <= sums.size(); done += kStripVectors * kLanes) {
    Floats strip[kStripVectors]{};
    const uint8_t* row = top + done;
    for (const float weight : weights) {
      for (size_t i = 0; i < kStripVectors; ++i) {
        const uint8_t* b = row + i * kLanes;
        const Integers widened{b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]};
        strip[i] += weight * __builtin_convertvector(widened, Floats);
      }
      row += stride;
    }
    for (size_t i = 0; i < kStripVectors; ++i) {
      std::memcpy(&sums[done + i * kLanes], &strip[i], sizeof(Floats));
    }
  }
  for (; done < sums.size(); ++done) {
    float sum = 0;
    for (size_t y = 0; y < weights.size(); ++y) sum += weights[y] * top[y * stride + done];
    sums[done] = sum;
  }
}

// `rows` start at the source pixel `filter.start()`. A row of `out` needs one float to spare.
void blend_columns(const Band& rows, const Filter& filter, size_t width, Band& out) {
  std::array<const float*, kBandRows> from;
  std::array<float*, kBandRows> to;
  for (size_t y = 0; y < kBandRows; ++y) {
    from[y] = rows[y].data();
    to[y] = out[y].data();
  }
  const size_t start = filter.start();
  for (size_t x = 0; x < width; ++x) {
    size_t next = (filter.first(x) - start) * kSourceChannels;
    Pixel sums[kBandRows]{};
    for (const float weight : filter.weights(x)) {
      for (size_t y = 0; y < kBandRows; ++y) {
        Pixel pixel;
        std::memcpy(&pixel, from[y] + next, sizeof pixel);
        sums[y] += weight * pixel;
      }
      next += kSourceChannels;
    }
    for (size_t y = 0; y < kBandRows; ++y) {
      std::memcpy(to[y] + x * kTargetChannels, &sums[y], sizeof(Pixel));
    }
  }
}

// The weights are positive and sum to one, so no value needs clamping.
void round_to_bytes(const float* values, size_t count, uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<int>(values[i] + 0.5f);
}

void blend(Source source, const Filter& down, const Filter& across, Target target) {
  const size_t source_stride = source.width * kSourceChannels;
  const size_t target_stride = target.width * kTargetChannels;
  const uint8_t* left = source.pixels + across.start() * kSourceChannels;

  // Rows first: that pass runs over whole vectors, and leaves the slower one fewer rows.
  Band wide, narrow;
  for (auto& row : wide) row.resize((across.stop() - across.start()) * kSourceChannels);
  for (auto& row : narrow) row.resize(target_stride + 1);
  for (size_t top = 0; top < target.height; top += kBandRows) {
    const size_t bottom = std::min(top + kBandRows, target.height);
    for (size_t y = top; y < bottom; ++y) {
      blend_rows(left + down.first(y) * source_stride, source_stride, down.weights(y),
                 wide[y - top]);
    }
    blend_columns(wide, across, target.width, narrow);
    for (size_t y = top; y < bottom; ++y) {
      round_to_bytes(narrow[y - top].data(), target_stride, target.pixels + y * target_stride);
    }
  }
}

#if defined(__x86_64__)
// The same code on wider vectors. Without FMA, so that every x86 CPU gives the same bytes.
[[gnu::target("avx2"), gnu::flatten]] void blend_with_avx2(Source source, const Filter& down,
                                                           const Filter& across, Target target) {
  blend(source, down, across, target);
}
#endif

}  // namespace

void scale(Source source, Interval rows, Interval columns, Target target) {
  if (target.height == 0 || target.width == 0) return;
  const Filter down(source.height, rows, target.height);
  const Filter across(source.width, columns, target.width);
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return blend_with_avx2(source, down, across, target);
#endif
  blend(source, down, across, target);
}

}  // namespace fastread::image
