// Compares the LZF decoder with the plainest reading of the format. The input is the stream.
#include <cstdlib>
#include <optional>
#include <vector>

#include "codec/decoders.h"

namespace {

using Bytes = std::vector<std::byte>;

std::optional<Bytes> reference(std::span<const uint8_t> in) {
  Bytes out;
  for (size_t i = 0; i < in.size();) {
    const size_t control = in[i++];
    if (control < 32) {
      if (i + control + 1 > in.size()) return std::nullopt;
      for (size_t n = 0; n <= control; ++n) out.push_back(std::byte{in[i++]});
      continue;
    }
    size_t length = control / 32;
    if (i + (length == 7 ? 2 : 1) > in.size()) return std::nullopt;
    if (length == 7) length += in[i++];
    const size_t distance = control % 32 * 256 + in[i++] + 1;
    if (distance > out.size()) return std::nullopt;
    for (size_t n = 0; n < length + 2; ++n) out.push_back(out[out.size() - distance]);
  }
  return out;
}

std::optional<Bytes> decode(std::span<const uint8_t> in, size_t capacity) {
  Bytes out(capacity);
  try {
    out.resize(fastread::codec::decode_lzf(std::as_bytes(in), out));
  } catch (const fastread::DecodeError&) {
    return std::nullopt;
  }
  return out;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::span in(data, size);
  const std::optional<Bytes> expected = reference(in);
  const size_t exact = expected ? expected->size() : 4 * size;
  if (decode(in, exact) != expected || decode(in, exact + 1024) != expected) std::abort();
  if (exact > 0 && (decode(in, exact - 1) || decode(in, exact / 2))) std::abort();
  return 0;
}
