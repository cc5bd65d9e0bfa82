// LZF is a series of tokens, each led by a control byte c:
//
//   c < 32    a literal: the next c + 1 bytes;
//   c >= 32   a match: (c >> 5) + 2 bytes of earlier output, plus the next byte if c >> 5 is 7.
//             One more byte b puts its start ((c & 31) << 8 | b) + 1 bytes back.
//
// Numeric data gives tokens of a few bytes. Away from the buffers' ends, each is one copy of a
// fixed width, whose surplus the next token overwrites. Branching on the kind of token measured
// faster than choosing without a branch, which makes each token wait for the last one's load.
#include <algorithm>
#include <cstring>

#include "codec/decoders.h"

namespace fastread::codec {
namespace {

constexpr size_t kFirstMatch = 32;
constexpr size_t kFirstLongMatch = 7 << 5;
constexpr size_t kMaxLiteralBytes = 32;
constexpr size_t kMaxShortMatchBytes = 6 + 2;
constexpr size_t kMaxMatchBytes = 7 + 255 + 2;
constexpr size_t kVectorBytes = 16;

// What one token may read and write when it copies at a fixed width.
constexpr size_t kInputMarginBytes = 1 + kMaxLiteralBytes;
constexpr size_t kOutputMarginBytes = kMaxMatchBytes + kVectorBytes;

[[noreturn]] void fail() { throw DecodeError("the lzf stream is damaged"); }

// May write up to kVectorBytes past the match.
void copy_any_match(uint8_t* to, size_t distance, size_t length) {
  const uint8_t* from = to - distance;
  const uint8_t* const end = to + length;
  // A match that overlaps itself repeats a pattern, and each copy doubles the length that has it.
  for (; distance < kVectorBytes && to < end; to += distance, distance *= 2) {
    std::memmove(to, from, kVectorBytes);
  }
  for (; to < end; to += kVectorBytes, from += kVectorBytes) std::memcpy(to, from, kVectorBytes);
}

class Decoder {
 public:
  Decoder(Input in, Output out)
      : in_(reinterpret_cast<const uint8_t*>(in.data())),
        in_end_(in_ + in.size()),
        out_start_(reinterpret_cast<uint8_t*>(out.data())),
        out_end_(out_start_ + out.size()),
        out_(out_start_) {}

  size_t decode() {
    if (input_left() > kInputMarginBytes && output_left() > kOutputMarginBytes) {
      const uint8_t* const in_limit = in_end_ - kInputMarginBytes;
      const uint8_t* const out_limit = out_end_ - kOutputMarginBytes;
      while (in_ < in_limit && out_ < out_limit) copy_token_wide();
    }
    while (input_left() > 0) copy_token_exactly();
    return produced();
  }

 private:
  size_t input_left() const { return in_end_ - in_; }
  size_t output_left() const { return out_end_ - out_; }
  size_t produced() const { return out_ - out_start_; }

  struct Match {
    size_t length, distance;
  };

  Match read_match(size_t control) {
    size_t length = (control >> 5) + 2;
    if (control >= kFirstLongMatch) length += *in_++;
    const size_t distance = ((control & 31) << 8 | *in_++) + 1;
    if (distance > produced()) fail();
    return {length, distance};
  }

  void copy_token_wide() {
    const size_t control = *in_++;
    if (control < kFirstMatch) {
      std::memcpy(out_, in_, kMaxLiteralBytes);
      in_ += control + 1;
      out_ += control + 1;
    } else if (control < kFirstLongMatch) [[likely]] {
      copy_match_wide<kMaxShortMatchBytes>(read_match(control));
    } else {
      copy_match_wide<kVectorBytes>(read_match(control));
    }
  }

  template <size_t kWidth>
  void copy_match_wide(Match match) {
    if (match.length <= kWidth && match.length <= match.distance) [[likely]] {
      std::memmove(out_, out_ - match.distance, kWidth);
    } else {
      copy_any_match(out_, match.distance, match.length);
    }
    out_ += match.length;
  }

  void copy_token_exactly() {
    const size_t control = *in_++;
    if (control < kFirstMatch) {
      const size_t length = control + 1;
      if (length > input_left()) fail();
      if (length > output_left()) throw OutputTooSmall();
      out_ = std::copy_n(in_, length, out_);
      in_ += length;
      return;
    }
    if (input_left() < (control >= kFirstLongMatch ? 2 : 1)) fail();
    const auto [length, distance] = read_match(control);
    if (length > output_left()) throw OutputTooSmall();
    for (size_t i = 0; i < length; ++i, ++out_) *out_ = *(out_ - distance);
  }

  const uint8_t* in_;
  const uint8_t* const in_end_;
  uint8_t* const out_start_;
  uint8_t* const out_end_;
  uint8_t* out_;
};

}  // namespace

size_t decode_lzf(Input in, Output out) { return Decoder(in, out).decode(); }

}  // namespace fastread::codec
