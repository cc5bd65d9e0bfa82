// Encoders for the codec tests: the libraries' own, or the plainest reading of a format.
#pragma once

#include <b2nd.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

extern "C" {
int32_t zng_compress(void* out, size_t* out_size, const void* in, size_t size);
size_t ZSTD_compress(void* out, size_t capacity, const void* in, size_t size, int level);
int LZ4_compress_default(const void* in, void* out, int size, int capacity);
}

namespace fastread::codec_test {

using Bytes = std::vector<std::byte>;

inline void append(Bytes& to, std::span<const std::byte> more) {
  for (const std::byte byte : more) to.push_back(byte);
}

inline void append_big_endian(Bytes& to, uint64_t value, int size) {
  while (size-- > 0) to.push_back(std::byte(value >> 8 * size));
}

inline Bytes room_for(const Bytes& data) { return Bytes(2 * data.size() + 100); }

inline Bytes gzip(const Bytes& data) {
  Bytes out = room_for(data);
  size_t size = out.size();
  REQUIRE(zng_compress(out.data(), &size, data.data(), data.size()) == 0);
  out.resize(size);
  return out;
}

inline Bytes zstd(const Bytes& data) {
  Bytes out = room_for(data);
  out.resize(ZSTD_compress(out.data(), out.size(), data.data(), data.size(), 3));
  return out;
}

inline Bytes lz4(const Bytes& data, size_t block_bytes) {
  Bytes out, packed(block_bytes);
  append_big_endian(out, data.size(), 8);
  append_big_endian(out, block_bytes, 4);
  for (size_t start = 0; start < data.size(); start += block_bytes) {
    auto block = std::span(data).subspan(start, std::min(block_bytes, data.size() - start));
    const int size =
        LZ4_compress_default(block.data(), packed.data(), block.size(), block.size() - 1);
    if (size > 0) block = std::span(packed).first(size);
    append_big_endian(out, block.size(), 4);
    append(out, block);
  }
  return out;
}

inline Bytes lzf_literals(const Bytes& data) {
  Bytes out;
  for (size_t i = 0; i < data.size(); ++i) {
    if (i % 32 == 0) out.push_back(std::byte(std::min<size_t>(32, data.size() - i) - 1));
    out.push_back(data[i]);
  }
  return out;
}

inline Bytes lzf_match(size_t length, size_t distance) {
  Bytes out{std::byte(std::min<size_t>(length - 2, 7) << 5 | (distance - 1) >> 8)};
  if (length >= 9) out.push_back(std::byte(length - 9));
  out.push_back(std::byte(distance - 1));
  return out;
}

inline Bytes shuffle(const Bytes& data, size_t width) {
  Bytes out = data;
  const size_t count = data.size() / width;
  for (size_t i = 0; i < count * width; ++i) out[i % width * count + i / width] = data[i];
  return out;
}

inline Bytes bitshuffle(const Bytes& data, size_t width, size_t block_elements) {
  Bytes out = data;
  const size_t grouped = data.size() / width / 8 * 8, bits = 8 * width;
  std::fill_n(out.begin(), grouped * width, std::byte{0});
  for (size_t start = 0; start < grouped; start += block_elements) {
    const size_t count = std::min(block_elements, grouped - start);
    for (size_t i = 0; i < count * bits; ++i) {
      const size_t from = start * bits + i, to = start * bits + i % bits * count + i / bits;
      out[to / 8] |= (data[from / 8] >> from % 8 & std::byte{1}) << to % 8;
    }
  }
  return out;
}

inline uint32_t naive_fletcher32(const Bytes& data) {
  uint32_t first = 0, second = 0;
  for (size_t i = 0; i < data.size(); i += 2) {
    first += uint32_t(data[i]) << 8 | (i + 1 < data.size() ? uint32_t(data[i + 1]) : 0);
    if (first > 65535) first -= 65535;
    second += first;
    if (second > 65535) second -= 65535;
  }
  return second << 16 | first;
}

inline Bytes with_checksum(const Bytes& data) {
  Bytes out = data;
  const uint32_t checksum = naive_fletcher32(data);
  append(out, std::as_bytes(std::span(&checksum, 1)));
  return out;
}

inline Bytes blosc(const Bytes& data) {
  Bytes out = room_for(data);
  out.resize(
      blosc2_compress(5, BLOSC_SHUFFLE, 4, data.data(), data.size(), out.data(), out.size()));
  return out;
}

inline Bytes b2nd(const Bytes& data, int width, const std::vector<int>& shape,
                  const std::vector<int>& chunk, const std::vector<int>& block) {
  blosc2_cparams parameters = BLOSC2_CPARAMS_DEFAULTS;
  parameters.typesize = width;
  blosc2_storage storage = BLOSC2_STORAGE_DEFAULTS;
  storage.cparams = &parameters;
  const std::vector<int64_t> wide_shape(shape.begin(), shape.end());
  b2nd_context_t* context = b2nd_create_ctx(&storage, shape.size(), wide_shape.data(), chunk.data(),
                                            block.data(), nullptr, 0, nullptr, 0);
  b2nd_array_t* array;
  REQUIRE(b2nd_from_cbuffer(context, &array, data.data(), data.size()) == 0);
  uint8_t* frame;
  int64_t size;
  bool is_ours;
  REQUIRE(b2nd_to_cframe(array, &frame, &size, &is_ours) == 0);
  Bytes out;
  append(out, std::as_bytes(std::span(frame, size)));
  if (is_ours) std::free(frame);
  b2nd_free(array);
  b2nd_free_ctx(context);
  return out;
}

}  // namespace fastread::codec_test
