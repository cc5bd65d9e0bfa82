// LZF is a series of tokens, each led by a control byte c:
//
//   c < 32    a literal: the next c + 1 bytes;
//   c >= 32   a match: (c >> 5) + 2 bytes of earlier output, plus the next byte if c >> 5 is 7.
//             One more byte b puts its start ((c & 31) << 8 | b) + 1 bytes back.
//
// Numeric data gives tokens of a few bytes whose kinds follow no pattern, so a branch on the kind
// is mispredicted all the time. The main loop has none: it treats either kind as one wide copy.
#include <cstring>

#include "codec/decoders.h"

namespace fastread::codec {
namespace {

constexpr size_t kFirstMatch = 32;
constexpr size_t kFirstLongMatch = 7 << 5;
constexpr size_t kWideBytes = 16;
constexpr ptrdiff_t kMaxLiteralBytes = 32;
constexpr ptrdiff_t kMaxMatchBytes = 7 + 255 + 2;

[[noreturn]] void fail() { throw DecodeError("the lzf stream is damaged"); }

void copy_wide(uint8_t* to, const uint8_t* from) { std::memmove(to, from, kWideBytes); }

// May write up to kWideBytes past the match.
void copy_match_wide(uint8_t* to, size_t distance, size_t length) {
  const uint8_t* from = to - distance;
  const uint8_t* const end = to + length;
  // A match that overlaps itself repeats a pattern, and each copy doubles the stretch that has it.
  for (; distance < kWideBytes && to < end; distance *= 2) {
    copy_wide(to, from);
    to += distance;
  }
  for (; to < end; to += kWideBytes, from += kWideBytes) copy_wide(to, from);
}

}  // namespace

size_t decode_lzf(Input input, Output output) {
  const auto* in = reinterpret_cast<const uint8_t*>(input.data());
  const uint8_t* const in_end = in + input.size();
  auto* const out_start = reinterpret_cast<uint8_t*>(output.data());
  uint8_t* const out_end = out_start + output.size();
  uint8_t* out = out_start;

  while (in_end - in > kMaxLiteralBytes &&
         out_end - out >= kMaxMatchBytes + ptrdiff_t{kWideBytes}) {
    const size_t control = in[0];
    const size_t match = -size_t{control >= kFirstMatch};
    const size_t is_long = control >= kFirstLongMatch;
    const size_t length =
        ((control + 1) & ~match) + (((control >> 5) + 2) & match) + (in[1] & -is_long);
    const size_t distance = ((control & 31) << 8 | in[1 + is_long]) + 1;
    if ((distance & match) > size_t(out - out_start)) fail();
    if (length > kWideBytes || length > (distance | ~match)) [[unlikely]] {
      if (match)
        copy_match_wide(out, distance, length);
      else
        std::memcpy(out, in + 1, kMaxLiteralBytes);
    } else {
      copy_wide(out, (const uint8_t*)(((uintptr_t(out) - distance) & match) |
                                      (uintptr_t(in + 1) & ~match)));
    }
    out += length;
    in += 2 + is_long + (control & ~match);
  }

  while (in < in_end) {
    const size_t control = *in++;
    if (control < kFirstMatch) {
      const ptrdiff_t length = control + 1;
      if (length > in_end - in) fail();
      if (length > out_end - out) throw OutputTooSmall();
      std::memcpy(out, in, length);
      in += length;
      out += length;
    } else {
      const bool is_long = control >= kFirstLongMatch;
      if (in_end - in <= is_long) fail();
      ptrdiff_t length = (control >> 5) + 2 + (is_long ? *in++ : 0);
      const ptrdiff_t distance = ((control & 31) << 8 | *in++) + 1;
      if (distance > out - out_start) fail();
      if (length > out_end - out) throw OutputTooSmall();
      for (; length > 0; --length, ++out) *out = out[-distance];
    }
  }
  return out - out_start;
}

}  // namespace fastread::codec
