// Snappy's raw format: a length, and then elements that are each a literal or a copy.
//
// The usual compressor starts afresh after every 64 KiB, so that each such block decodes by itself.
// The format does not promise that, and so decoding a whole stream also finds out whether it holds.
//
// Ownership, threads and errors are as in decoders.h.
#pragma once

#include <vector>

#include "codec/decoders.h"

namespace fastread::codec {

inline constexpr uint32_t kSnappyBlockBytes = 64 << 10;

struct SnappyIndex {
  // Decoded bytes that lie in the stream as they are.
  struct Literal {
    uint32_t decoded, stored, bytes;
  };

  // Where each block starts in the stream, and the last ends. Empty unless each decodes by itself.
  std::vector<uint32_t> blocks;
  // The long ones, in order. None crosses from one block into the next.
  std::vector<Literal> literals;
};

// Fills `out` exactly. Neither side may exceed 4 GiB.
SnappyIndex decode_snappy(Input in, Output out);

// Decodes at least the first `wanted` bytes of a block that is as long as `out`.
void decode_snappy_block(Input in, Output out, size_t wanted);

}  // namespace fastread::codec
