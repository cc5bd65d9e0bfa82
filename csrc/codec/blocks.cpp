// The lz4 and bitshuffle filters, which share a framing: the decoded size (u64) and the size of a
// block (u32), then each block after its stored length (u32), all big-endian.
#include <blosc2.h>

#include <algorithm>
#include <new>

#include "codec/cursor.h"
#include "codec/decoders.h"
#include "codec/libraries.h"
#include "codec/scratch.h"

namespace fastread::codec {
namespace {

// Bitshuffle transposes elements in groups of eight, one for each bit of a byte.
constexpr size_t kGroupElements = 8;

Input next_block(Cursor& cursor) { return cursor.take(cursor.big_endian<uint32_t>()); }

void fill_from_lz4(Input in, Output out) {
  if (in.size() > INT32_MAX || out.size() > INT32_MAX ||
      LZ4_decompress_safe(in.data(), out.data(), in.size(), out.size()) != std::ssize(out)) {
    throw DecodeError("an lz4 block is damaged");
  }
}

void fill_from_zstd(Input in, Output out) {
  if (decode_zstd(in, out) != out.size()) throw DecodeError("a zstd block is too short");
}

// Part of the format: chunks without a header rely on it.
size_t default_block_elements(size_t element_bytes) {
  return std::max<size_t>(8192 / element_bytes / kGroupElements * kGroupElements, 128);
}

// `in` and `out` are of one size, which holds whole groups.
void untranspose_bits(Input in, Output out, size_t element_bytes) {
  if (element_bytes <= BLOSC_MAX_TYPESIZE) {
    if (in.size() > INT32_MAX) throw DecodeError("a bitshuffle block exceeds 2 GiB");
    // It fails only if it can't allocate.
    if (blosc2_bitunshuffle(element_bytes, in.size(), in.data(), out.data()) < 0) {
      throw std::bad_alloc();
    }
    return;
  }
  // Too wide for Blosc. Restoring each byte of the elements by itself leaves a byte shuffle.
  Scratch scratch;
  const Output planes = scratch.get(in.size());
  const size_t count = in.size() / element_bytes;
  for (size_t start = 0; start < in.size(); start += count) {
    untranspose_bits(in.subspan(start, count), planes.subspan(start, count), 1);
  }
  unshuffle(planes, out, element_bytes);
}

}  // namespace

size_t decode_lz4(Input in, Output out) {
  const int capacity = std::min<size_t>(out.size(), INT32_MAX);
  const int size =
      in.size() > INT32_MAX ? -1 : LZ4_decompress_safe(in.data(), out.data(), in.size(), capacity);
  if (size < 0) throw OutputTooSmall();  // LZ4 does not tell that from damage
  return size;
}

size_t decode_sized_lz4(Input in, Output out) {
  Cursor cursor(in, "lz4 stream");
  const auto size = cursor.little_endian<uint32_t>();
  fill_from_lz4(cursor.rest(), claim(out, size));
  return size;
}

size_t decode_lz4_blocks(Input in, Output out) {
  Cursor cursor(in, "lz4 stream");
  out = claim(out, cursor.big_endian<uint64_t>());
  const size_t block_bytes = cursor.big_endian<uint32_t>();
  if (block_bytes == 0 && !out.empty()) throw DecodeError("the lz4 header is damaged");
  for (size_t start = 0; start < out.size(); start += block_bytes) {
    const Output block = out.subspan(start, std::min(block_bytes, out.size() - start));
    const Input stored = next_block(cursor);
    if (stored.size() == block.size()) {
      std::ranges::copy(stored, block.data());
    } else {
      fill_from_lz4(stored, block);
    }
  }
  return out.size();
}

size_t decode_bitshuffle(Input in, Output out, const Codec& options, BitshuffleCodec codec) {
  const size_t element_bytes = options.element_bytes;
  size_t block_elements = options.block_elements;
  Cursor cursor(in, "bitshuffle stream");
  if (codec == BitshuffleCodec::kNone) {
    out = claim(out, in.size());
  } else {
    out = claim(out, cursor.big_endian<uint64_t>());
    block_elements = cursor.big_endian<uint32_t>() / element_bytes;
  }
  if (block_elements == 0) block_elements = default_block_elements(element_bytes);
  if (block_elements % kGroupElements != 0 || out.size() % element_bytes != 0) {
    throw DecodeError("the bitshuffle stream is damaged: its sizes don't fit its elements");
  }

  const size_t block_bytes = block_elements * element_bytes;
  const size_t grouped_bytes = out.size() - out.size() % (kGroupElements * element_bytes);
  Scratch scratch;
  for (size_t start = 0; start < grouped_bytes; start += block_bytes) {
    const Output block = out.subspan(start, std::min(block_bytes, grouped_bytes - start));
    if (codec == BitshuffleCodec::kNone) {
      untranspose_bits(cursor.take(block.size()), block, element_bytes);
    } else {
      const Output bits = scratch.get(block.size());
      (codec == BitshuffleCodec::kLz4 ? fill_from_lz4 : fill_from_zstd)(next_block(cursor), bits);
      untranspose_bits(bits, block, element_bytes);
    }
  }
  std::ranges::copy(cursor.take(out.size() - grouped_bytes), out.data() + grouped_bytes);
  return out.size();
}

}  // namespace fastread::codec
