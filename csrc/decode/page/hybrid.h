// Parquet's hybrid of repeats and bit-packed groups, which holds levels, dictionary indices and
// booleans. It reads forward only, and throws DecodeError rather than run past its end.
//
// Ownership: a Hybrid borrows its bytes. Threads: one for each Hybrid.
#pragma once

#include <algorithm>
#include <cstring>

#include "codec/cursor.h"

namespace fastread::page {

class Hybrid {
 public:
  Hybrid(codec::Input bytes, unsigned bit_width) : cursor_(bytes, "page"), width_(bit_width) {
    if (bit_width > 32) throw DecodeError("the page's dictionary indices are damaged");
  }

  // What follows the current repeat or group.
  codec::Input rest() const { return cursor_.rest(); }

  // Moves past the next repeat or group, and says how many numbers it has.
  uint64_t skip_group() {
    start_group();
    return std::exchange(left_, 0);
  }

  // Calls `use(number, times)` for the next `count` numbers.
  void each(uint64_t count, auto use) {
    advance(count, [&](uint64_t times) {
      if (!is_packed_) return use(repeated_, times);
      for (uint64_t i = 0; i < times; ++i) use(unpack(next_ + i), uint64_t{1});
    });
  }

  void skip(uint64_t count) {
    advance(count, [](uint64_t) {});
  }

  template <class Number>
  void read(uint64_t count, Number* out) {
    each(count, [&](uint32_t number, uint64_t times) { out = std::fill_n(out, times, number); });
  }

  // How many of the next `count` levels are `highest`, which none may exceed.
  uint64_t count_highest(uint64_t count, uint32_t highest) {
    uint64_t found = 0;
    const auto add = [&](uint32_t level, uint64_t times) {
      if (level > highest) throw DecodeError("the page's levels are damaged");
      found += level == highest ? times : 0;
    };
    if (width_ != 1) return each(count, add), found;
    advance(count, [&](uint64_t times) {
      if (!is_packed_) return add(repeated_, times);
      for (uint64_t done = 0; done < times; done += 32) {
        const uint64_t mask = (uint64_t{1} << std::min<uint64_t>(32, times - done)) - 1;
        found += std::popcount(bits_from(next_ + done) & mask);
      }
    });
    return found;
  }

 private:
  // Calls `use(times)` for each repeat or group that holds some of the next `count` numbers.
  void advance(uint64_t count, auto use) {
    while (count > 0) {
      if (left_ == 0) start_group();
      const uint64_t times = std::min(count, left_);
      use(times);
      next_ += times, left_ -= times, count -= times;
    }
  }

  void start_group() {
    const uint64_t head = cursor_.varint();
    is_packed_ = head & 1;
    left_ = std::min<uint64_t>(head >> 1, UINT32_MAX);
    next_ = 0;
    if (is_packed_) {
      packed_ = cursor_.rest();
      // Some writers leave out the last group's padding.
      const uint64_t bytes = std::min<uint64_t>(left_ * width_, packed_.size());
      left_ = bytes == left_ * width_ ? 8 * left_ : 8 * bytes / width_;
      cursor_.skip(bytes);
    } else {
      repeated_ = 0;
      std::ranges::copy(cursor_.take((width_ + 7) / 8), reinterpret_cast<std::byte*>(&repeated_));
    }
  }

  // At least 56 of them, or all that there are.
  uint64_t bits_from(uint64_t bit) const {
    uint64_t word = 0;
    const codec::Input from = packed_.subspan(bit / 8);
    if (from.size() >= sizeof word) [[likely]] {
      std::memcpy(&word, from.data(), sizeof word);
    } else {
      std::ranges::copy(from, reinterpret_cast<std::byte*>(&word));
    }
    return word >> bit % 8;
  }

  uint32_t unpack(uint64_t place) const {
    return bits_from(place * width_) & ((uint64_t{1} << width_) - 1);
  }

  codec::Cursor cursor_;
  unsigned width_;
  bool is_packed_ = false;
  uint64_t left_ = 0, next_ = 0;
  uint32_t repeated_ = 0;
  codec::Input packed_;  // to the end of the stream
};

}  // namespace fastread::page
