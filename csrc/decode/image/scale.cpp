#include "decode/image/scale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace fastread::image {
namespace {

constexpr size_t kSourceChannels = 4;
constexpr size_t kTargetChannels = 3;
// Rows blended across together. They share the weights, and their sums don't wait for each other.
constexpr size_t kBandRows = 4;

// Fixed point, so that every CPU gives the same bytes. Weights and the values between the two
// passes have as many bits after the point as fit an int16_t.
constexpr int kWeightBits = 14;
constexpr int kValueBits = 7;
constexpr int kDownShift = kWeightBits - kValueBits;
constexpr int kAcrossShift = kWeightBits + kValueBits;

constexpr int32_t half(int shift) { return 1 << (shift - 1); }

using Weights = std::span<const int16_t>;

// For each target pixel of one axis, the weights of adjacent source pixels. All have as many, so
// that the loops over them are predictable, and a zero is added to an odd number.
class Filter {
 public:
  Filter(size_t source_length, Interval part, size_t target_length, bool reversed)
      : firsts_(target_length) {
    if (!(0 <= part.start && part.start < part.stop && part.stop <= source_length)) {
      throw std::invalid_argument("the region to scale is empty or leaves the image");
    }
    const double step = part.length() / target_length;
    const double radius = std::max(step, 1.0);
    taps_ = std::min(static_cast<size_t>(std::ceil(2 * radius)), source_length);
    weights_.resize(target_length * padded_taps());

    std::vector<double> totals(taps_);
    for (size_t i = 0; i < target_length; ++i) {
      const size_t place = reversed ? target_length - 1 - i : i;
      const double centre = part.start + (place + 0.5) * step - 0.5;  // as an index of the source
      const double first =
          std::clamp<double>(std::floor(centre - radius) + 1, 0, source_length - taps_);
      double total = 0;
      for (size_t tap = 0; tap < taps_; ++tap) {
        totals[tap] = total += std::max(0.0, radius - std::abs(first + tap - centre));
      }
      // Rounding the running totals makes the weights sum to exactly one.
      const double unit = (1 << kWeightBits) / total;
      int before = 0;
      for (size_t tap = 0; tap < taps_; ++tap) {
        const int after = totals[tap] * unit + 0.5;
        weights_[i * padded_taps() + tap] = after - before;
        before = after;
      }
      firsts_[i] = first;
    }
  }

  size_t taps() const { return taps_; }
  size_t padded_taps() const { return taps_ + taps_ % 2; }
  size_t length() const { return firsts_.size(); }
  size_t first(size_t i) const { return firsts_[i]; }
  Weights weights(size_t i) const { return {&weights_[i * padded_taps()], padded_taps()}; }

  // The source pixels that any target pixel draws on.
  size_t start() const { return std::min(firsts_.front(), firsts_.back()); }
  size_t stop() const { return std::max(firsts_.front(), firsts_.back()) + taps_; }

 private:
  size_t taps_;
  std::vector<size_t> firsts_;
  std::vector<int16_t> weights_;
};

using Rows = std::span<const uint8_t* const>;
// A band between the passes, from the source pixel `Filter::start()`, with a pixel to spare.
using Wide = std::array<int16_t*, kBandRows>;
// A band of the target, with a byte to spare in each row.
using Narrow = std::array<uint8_t*, kBandRows>;

// The two passes, as loops that a compiler can vectorise.
struct Portable {
  static void blend_down(Rows rows, Weights weights, size_t count, int16_t* out) {
    constexpr size_t kStrip = 256;
    for (size_t done = 0; done < count; done += kStrip) {
      const size_t length = std::min(kStrip, count - done);
      std::array<int32_t, kStrip> sums;
      sums.fill(half(kDownShift));
      for (size_t tap = 0; tap < rows.size(); ++tap) {
        const uint8_t* row = rows[tap] + done;
        const int16_t weight = weights[tap];
        for (size_t i = 0; i < length; ++i) sums[i] += weight * row[i];
      }
      for (size_t i = 0; i < length; ++i) out[done + i] = sums[i] >> kDownShift;
    }
  }

  static void blend_across(Wide wide, const Filter& filter, Narrow narrow) {
    using Pixel = int16_t __attribute__((vector_size(kSourceChannels * sizeof(int16_t))));
    using Sums = int32_t __attribute__((vector_size(kSourceChannels * sizeof(int32_t))));
    using Bytes = uint8_t __attribute__((vector_size(kSourceChannels)));
    const size_t start = filter.start();
    for (size_t x = 0; x < filter.length(); ++x) {
      Sums sums[kBandRows]{};
      size_t next = (filter.first(x) - start) * kSourceChannels;
      for (const int32_t weight : filter.weights(x)) {
        for (size_t y = 0; y < kBandRows; ++y) {
          Pixel pixel;
          std::memcpy(&pixel, wide[y] + next, sizeof pixel);
          sums[y] += weight * __builtin_convertvector(pixel, Sums);
        }
        next += kSourceChannels;
      }
      for (size_t y = 0; y < kBandRows; ++y) {
        const Sums rounded = (sums[y] + half(kAcrossShift)) >> kAcrossShift;
        const Bytes bytes = __builtin_convertvector(rounded, Bytes);
        std::memcpy(narrow[y] + x * kTargetChannels, &bytes, sizeof bytes);
      }
    }
  }
};

#if defined(__x86_64__)
// The same sums, two taps with each multiplication.
struct Avx2 {
  [[gnu::target("avx2")]] static __m256i both(const int16_t* weights) {
    int32_t pair;
    std::memcpy(&pair, weights, sizeof pair);
    return _mm256_set1_epi32(pair);
  }

  [[gnu::target("avx2")]] static __m256i add_products(__m256i sums, __m256i values, __m256i pair) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(values, pair));
  }

  [[gnu::target("avx2")]] static __m256i packed(__m256i low, __m256i high, int shift) {
    return _mm256_packs_epi32(_mm256_srai_epi32(low, shift), _mm256_srai_epi32(high, shift));
  }

  [[gnu::target("avx2")]] static void blend_down(Rows rows, Weights weights, size_t count,
                                                 int16_t* out) {
    constexpr size_t kStrip = sizeof(__m256i);
    if (count < kStrip) return Portable::blend_down(rows, weights, count, out);
    const __m256i zero = _mm256_setzero_si256(), rounding = _mm256_set1_epi32(half(kDownShift));
    for (size_t done = 0; done < count; done += kStrip) {
      const size_t at = std::min(done, count - kStrip);  // the last strip overlaps
      __m256i sums[]{rounding, rounding, rounding, rounding};
      for (size_t tap = 0; tap < rows.size(); tap += 2) {
        const __m256i upper = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(rows[tap] + at));
        const __m256i lower =
            _mm256_loadu_si256(reinterpret_cast<const __m256i*>(rows[tap + 1] + at));
        const __m256i low = _mm256_unpacklo_epi8(upper, lower);
        const __m256i high = _mm256_unpackhi_epi8(upper, lower);
        const __m256i pair = both(&weights[tap]);
        sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(low, zero), pair);
        sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(low, zero), pair);
        sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(high, zero), pair);
        sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(high, zero), pair);
      }
      // Unpacking works within each half of a register, which leaves the eights as 0, 2 and 1, 3.
      auto* eights = reinterpret_cast<__m128i*>(out + at);
      _mm256_storeu2_m128i(eights + 2, eights, packed(sums[0], sums[1], kDownShift));
      _mm256_storeu2_m128i(eights + 3, eights + 1, packed(sums[2], sums[3], kDownShift));
    }
  }

  // Two adjacent pixels of each of two rows, with the two values of a channel side by side.
  [[gnu::target("avx2")]] static __m256i neighbours(const int16_t* upper, const int16_t* lower) {
    const __m128i order = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    const __m256i pixels = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(lower),
                                               reinterpret_cast<const __m128i*>(upper));
    return _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(order));
  }

  [[gnu::target("avx2")]] static void blend_across(Wide wide, const Filter& filter, Narrow narrow) {
    // Copied, or each store of bytes would make the compiler load them again.
    const size_t start = filter.start(), width = filter.length(), taps = filter.padded_taps();
    const int16_t* weights = filter.weights(0).data();
    for (size_t x = 0; x < width; ++x) {
      __m256i even = _mm256_set1_epi32(half(kAcrossShift)), odd = even;
      size_t next = (filter.first(x) - start) * kSourceChannels;
      for (size_t tap = 0; tap < taps; tap += 2, weights += 2, next += 2 * kSourceChannels) {
        even = add_products(even, neighbours(wide[0] + next, wide[2] + next), both(weights));
        odd = add_products(odd, neighbours(wide[1] + next, wide[3] + next), both(weights));
      }
      const __m256i values = packed(even, odd, kAcrossShift);
      const __m128i bytes =
          _mm_packus_epi16(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
      const int32_t pixels[]{_mm_extract_epi32(bytes, 0), _mm_extract_epi32(bytes, 1),
                             _mm_extract_epi32(bytes, 2), _mm_extract_epi32(bytes, 3)};
      for (size_t y = 0; y < kBandRows; ++y) {
        std::memcpy(narrow[y] + x * kTargetChannels, &pixels[y], sizeof(int32_t));
      }
    }
  }
};
#endif

// Down first: that pass runs over whole vectors, and leaves the slower one fewer rows.
template <class Passes>
void scale_with(Source source, Box box, Target target) {
  if (target.height == 0 || target.width == 0) return;
  const Filter down(source.height, box.rows, target.height, target.reverses_rows);
  const Filter across(source.width, box.columns, target.width, target.reverses_columns);
  const uint8_t* left = source.pixels + across.start() * kSourceChannels;
  const size_t wide_values = (across.stop() - across.start()) * kSourceChannels;
  const size_t row_bytes = target.width * kTargetChannels;

  std::vector<int16_t> wide_memory(kBandRows * wide_values + kSourceChannels);
  std::vector<uint8_t> narrow_memory(kBandRows * (row_bytes + 1));
  Wide wide;
  Narrow narrow;
  for (size_t y = 0; y < kBandRows; ++y) {
    wide[y] = &wide_memory[y * wide_values];
    narrow[y] = &narrow_memory[y * (row_bytes + 1)];
  }

  std::vector<const uint8_t*> rows(down.padded_taps());
  for (size_t top = 0; top < target.height; top += kBandRows) {
    const size_t bottom = std::min(top + kBandRows, target.height);
    for (size_t y = top; y < bottom; ++y) {
      for (size_t tap = 0; tap < rows.size(); ++tap) {
        rows[tap] = left + (down.first(y) + std::min(tap, down.taps() - 1)) * source.stride;
      }
      Passes::blend_down(rows, down.weights(y), wide_values, wide[y - top]);
    }
    Passes::blend_across(wide, across, narrow);
    for (size_t y = top; y < bottom; ++y) {
      std::memcpy(target.pixels + y * row_bytes, narrow[y - top], row_bytes);
    }
  }
}

}  // namespace

void scale(Source source, Box box, Target target) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return scale_with<Avx2>(source, box, target);
#endif
  scale_portably(source, box, target);
}

void scale_portably(Source source, Box box, Target target) {
  scale_with<Portable>(source, box, target);
}

}  // namespace fastread::image
