#include "image/scale.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

namespace fastread::image {
namespace {

constexpr size_t kSourceChannels = 4;
constexpr size_t kTargetChannels = 3;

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
void blend_rows(const uint8_t* __restrict top, size_t stride, std::span<const float> weights,
                std::span<float> sums) {
  std::ranges::fill(sums, 0.0f);
  for (const float weight : weights) {
    if (weight != 0) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * top[i];
    }
    top += stride;
  }
}

// `row` starts at the source pixel `filter.start()`. Writes a fourth float after the last pixel.
void blend_columns(const float* row, const Filter& filter, size_t width, float* out) {
  for (size_t x = 0; x < width; ++x) {
    const float* next = row + (filter.first(x) - filter.start()) * kSourceChannels;
    Pixel sum{};
    for (const float weight : filter.weights(x)) {
      Pixel pixel;
      std::memcpy(&pixel, next, sizeof pixel);
      sum += weight * pixel;
      next += kSourceChannels;
    }
    std::memcpy(out + x * kTargetChannels, &sum, sizeof sum);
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
  std::vector<float> wide((across.stop() - across.start()) * kSourceChannels);
  std::vector<float> narrow(target_stride + 1);
  for (size_t y = 0; y < target.height; ++y) {
    blend_rows(left + down.first(y) * source_stride, source_stride, down.weights(y), wide);
    blend_columns(wide.data(), across, target.width, narrow.data());
    round_to_bytes(narrow.data(), target_stride, target.pixels + y * target_stride);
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
