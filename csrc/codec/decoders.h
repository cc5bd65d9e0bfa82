// The decoders that a CodecChain joins: one function for each stored format.
//
// Ownership: the caller owns `in` and `out`, which must not overlap. Nothing outside them is read
// or written, whatever `in` holds; the part of `out` past the result may be overwritten.
// Threads: any number may call at once. No decoder takes a lock or starts a thread, so a process
// may fork while another thread decodes.
// Errors: a function that returns a size returns that of its result. It throws OutputTooSmall if
// the result is longer than `out`, and DecodeError if `in` is damaged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/chain.h"

namespace fastread::codec {

using Input = std::span<const std::byte>;
using Output = std::span<std::byte>;

struct OutputTooSmall : DecodeError {
  OutputTooSmall() : DecodeError("the stream is damaged, or decodes to too many bytes") {}
};

// The first `size` bytes of `out`, for a format that states its size.
inline Output claim(Output out, uint64_t size) {
  if (size > out.size()) throw OutputTooSmall();
  return out.first(size);
}

// Inflates with the libdeflate in this shared object from now on, if it exports one. Until then
// zlib-ng does, more slowly.
bool load_libdeflate(const char* path);

// A zlib stream. Bytes after its end are ignored, as in HDF5.
size_t decode_zlib(Input in, Output out);
size_t decode_zlib_with_zlib_ng(Input in, Output out);
// One or more gzip members, end to end.
size_t decode_gzip(Input in, Output out);
// A stream without a header or a checksum, as in a zip file.
size_t decode_deflate(Input in, Output out);

size_t decode_lzf(Input in, Output out);
size_t decode_zstd(Input in, Output out);

// One LZ4 block: bare, and after its decoded size, as numcodecs writes it.
size_t decode_lz4(Input in, Output out);
size_t decode_sized_lz4(Input in, Output out);
// LZ4 blocks in the framing of HDF5's filter.
size_t decode_lz4_blocks(Input in, Output out);
// One frame of LZ4's own, with its checksums verified.
size_t decode_lz4_frame(Input in, Output out);

size_t decode_blosc(Input in, Output out);
// A contiguous Blosc2 frame: one chunk, or a b2nd array, which comes out in C order.
size_t decode_blosc2(Input in, Output out);

// Bytes after the last whole element are copied as they are.
size_t unshuffle(Input in, Output out, size_t element_bytes);

enum class BitshuffleCodec { kNone, kLz4, kZstd };

// Compressed chunks state their own `block_elements`.
size_t decode_bitshuffle(Input in, Output out, const Codec& options, BitshuffleCodec codec);

uint32_t fletcher32(Input data);
// Whether HDF5 would accept `stored` as that checksum.
bool matches_fletcher32(Input data, uint32_t stored);

}  // namespace fastread::codec
