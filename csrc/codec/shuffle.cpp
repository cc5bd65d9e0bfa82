#include <blosc2.h>

#include <algorithm>

#include "codec/decoders.h"

// A whole chunk is unshuffled, not just the wanted rows: that is under 3% of decoding it.
namespace fastread::codec {
namespace {

// Elements transposed at a time: their cache lines, 16 KiB, stay in L1 from one byte to the next.
constexpr size_t kTileElements = 256;

void unshuffle_any_size(Input in, Output out, size_t element_bytes) {
  const size_t count = in.size() / element_bytes;
  for (size_t start = 0; start < count; start += kTileElements) {
    const size_t stop = std::min(count, start + kTileElements);
    for (size_t byte = 0; byte < element_bytes; ++byte) {
      for (size_t i = start; i < stop; ++i) out[i * element_bytes + byte] = in[byte * count + i];
    }
  }
  std::ranges::copy(in.subspan(count * element_bytes), out.data() + count * element_bytes);
}

}  // namespace

size_t unshuffle(Input in, Output out, size_t element_bytes) {
  out = claim(out, in.size());
  if (element_bytes <= BLOSC_MAX_TYPESIZE && element_bytes <= in.size() && in.size() <= INT32_MAX) {
    blosc2_unshuffle(element_bytes, in.size(), in.data(), out.data());
  } else {
    unshuffle_any_size(in, out, element_bytes);
  }
  return out.size();
}

}  // namespace fastread::codec
