// Framing, limits and damage. tests/test_filters.py compares with what the real plugins write.
#include <b2nd.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "codec/chain.h"
#include "codec/decoders.h"
#include "codec_writer.h"

namespace fastread::codec_test {
namespace {

Bytes sample(size_t size, unsigned levels = 4) {
  std::mt19937 random(size);
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = std::byte(random() % levels);
  return bytes;
}

Bytes decode(std::vector<Codec> codecs, const Bytes& stored, size_t size, uint32_t skipped = 0) {
  Bytes chunk(size, std::byte{0xaa});
  CodecChain(std::move(codecs)).decode(stored, skipped, chunk);
  return chunk;
}

Bytes first(const Bytes& bytes, size_t size) { return {bytes.begin(), bytes.begin() + size}; }

struct Encoding {
  Codec codec;
  Bytes (*encode)(const Bytes&);
};

const Codec kZlib{"zlib"}, kFletcher32{"fletcher32"}, kLzf{"lzf"}, kBlosc{"blosc"},
    kLz4{"lz4_blocks"}, kZstd{"zstd"}, kBlosc2{"blosc2"};

const std::vector<Encoding> kEncodings = {
    {kZlib, gzip},
    {{"shuffle", 4}, [](const Bytes& data) { return shuffle(data, 4); }},
    {kFletcher32, with_checksum},
    {kLzf, lzf_literals},
    {kBlosc, blosc},
    {kLz4, [](const Bytes& data) { return lz4(data, 300); }},
    {{"bitshuffle", 1, 64}, [](const Bytes& data) { return bitshuffle(data, 1, 64); }},
    {kZstd, zstd},
    {kBlosc2, [](const Bytes& data) { return b2nd(data, 1, {int(data.size())}, {256}, {100}); }},
};

TEST_CASE("any two codecs are undone in order, unless the mask skips them") {
  const Bytes data = sample(1003);
  for (const auto& [a, encode_a] : kEncodings) {
    for (const auto& [b, encode_b] : kEncodings) {
      const std::vector codecs{a, b};
      INFO(codecs[0].name, " then ", codecs[1].name);
      CHECK(decode(codecs, encode_b(encode_a(data)), data.size()) == data);
      CHECK(decode(codecs, encode_b(data), data.size(), 0b01) == data);
      CHECK(decode(codecs, encode_a(data), data.size(), 0b10) == data);
      CHECK(decode(codecs, data, data.size(), 0b11) == data);
    }
  }
}

TEST_CASE("a chunk of the wrong size is refused") {
  const Bytes data = sample(1000);
  for (const Encoding& encoding : kEncodings) {
    INFO(encoding.codec.name);
    CHECK_THROWS_AS(decode({encoding.codec}, encoding.encode(data), 999), DecodeError);
    CHECK_THROWS_WITH(decode({encoding.codec}, encoding.encode(data), 1001),
                      "the chunk decodes to 1000 bytes, but its shape holds 1001");
  }
}

TEST_CASE("a stream that is cut anywhere is refused") {
  constexpr size_t kFrameTrailerBytes = 35;  // It holds nothing that we need.
  const Bytes data = sample(400);
  for (const Encoding& encoding : kEncodings) {
    const Bytes stored = encoding.encode(data);
    const size_t needed =
        stored.size() - (encoding.codec.name == kBlosc2.name) * kFrameTrailerBytes;
    for (size_t size = 0; size < needed; ++size) {
      INFO(encoding.codec.name, " cut at ", size);
      REQUIRE_THROWS_AS(decode({encoding.codec}, first(stored, size), data.size()), DecodeError);
    }
  }
}

TEST_CASE("data may grow between two compressors, but not without limit") {
  const Bytes data = sample(50'000);
  CHECK(decode({kLz4, kZlib}, gzip(lz4(data, 1)), data.size()) == data);
  CHECK_THROWS_AS(decode({kLz4, kZlib}, gzip(Bytes(1'000'000)), data.size()), DecodeError);
}

TEST_CASE("both gzip libraries accept and refuse the same streams") {
  REQUIRE(codec::load_libdeflate("libdeflate.so.0"));  // the wheel's loads only into Python
  const Bytes data = sample(70'000);
  for (const auto inflate : {codec::decode_zlib, codec::decode_zlib_with_zlib_ng}) {
    Bytes stored = gzip(data), out(data.size());
    CHECK_THROWS_AS(inflate(stored, std::span(out).first(69'999)), codec::OutputTooSmall);
    CHECK_THROWS_AS(inflate(first(stored, stored.size() - 1), out), DecodeError);
    stored.back() ^= std::byte{1};
    CHECK_THROWS_WITH(inflate(stored, out), "the gzip stream is damaged");
    stored.back() ^= std::byte{1};
    stored.resize(stored.size() + 7);
    out.assign(data.size(), std::byte{0xaa});
    CHECK(inflate(stored, out) == data.size());
    CHECK(out == data);
  }
}

TEST_CASE("fletcher32 equals its definition") {
  for (const size_t size : {0, 1, 2, 31, 32, 33, 11'520, 11'521, 100'001}) {
    for (const Bytes& data : {sample(size, 256), Bytes(size), Bytes(size, std::byte{0xff})}) {
      CHECK(codec::fletcher32(data) == naive_fletcher32(data));
    }
  }
}

TEST_CASE("fletcher32 accepts the old byte order and no changed bit") {
  const Bytes data = sample(101, 256);
  Bytes stored = with_checksum(data);
  std::swap(stored[101], stored[102]);
  std::swap(stored[103], stored[104]);
  CHECK(decode({kFletcher32}, stored, data.size()) == data);
  stored[50] ^= std::byte{4};
  CHECK_THROWS_WITH(decode({kFletcher32}, stored, data.size()),
                    "the fletcher32 checksum does not match");
}

TEST_CASE("shuffles are undone for elements of any width") {
  for (const uint32_t width : {1, 2, 3, 4, 8, 16, 17, 255, 256, 257, 1000}) {
    for (const size_t count : {1, 7, 8, 301}) {
      INFO(count, " elements of ", width, " bytes");
      const Bytes whole = sample(count * width, 256), ragged = sample(count * width - 1, 256);
      CHECK(decode({{"shuffle", width}}, shuffle(whole, width), whole.size()) == whole);
      CHECK(decode({{"shuffle", width}}, shuffle(ragged, width), ragged.size()) == ragged);
      CHECK(decode({{"bitshuffle", width, 128}}, bitshuffle(whole, width, 128), whole.size()) ==
            whole);
    }
  }
}

TEST_CASE("an lzf match repeats earlier output at every distance, near the end or far from it") {
  for (const size_t tail : {0, 400}) {
    for (size_t distance = 1; distance <= 40; ++distance) {
      for (const size_t length : {3, 8, 9, 16, 17, 33, 264}) {
        Bytes data = sample(40, 256), stored = lzf_literals(data);
        append(stored, lzf_match(length, distance));
        for (size_t i = 0; i < length; ++i) data.push_back(data[data.size() - distance]);
        append(data, sample(tail));
        append(stored, lzf_literals(sample(tail)));
        REQUIRE(decode({kLzf}, stored, data.size()) == data);
      }
    }
    Bytes stored = lzf_literals(sample(40));
    append(stored, lzf_match(3, 41));
    append(stored, lzf_literals(sample(tail)));
    CHECK_THROWS_WITH(decode({kLzf}, stored, 43 + tail), "the lzf stream is damaged");
  }
}

TEST_CASE("a b2nd array comes out in C order, however it is cut") {
  const Bytes data = sample(6 * 10 * 7 * 4, 256);
  const std::vector<int> shape{6, 10, 7};
  const std::vector<std::pair<std::vector<int>, std::vector<int>>> cuts = {
      {shape, shape},     {shape, {2, 10, 7}},    {shape, {4, 10, 7}},     {shape, {1, 5, 7}},
      {shape, {2, 5, 7}}, {{4, 3, 5}, {3, 2, 4}}, {{8, 16, 8}, {4, 4, 4}},
  };
  for (const auto& [chunk, block] : cuts) {
    CHECK(decode({kBlosc2}, b2nd(data, 4, shape, chunk, block), data.size()) == data);
    const Bytes zeros(data.size());  // Chunks of zeros are marked in the index, not stored.
    CHECK(decode({kBlosc2}, b2nd(zeros, 4, shape, chunk, block), data.size()) == zeros);
  }
}

TEST_CASE("a Blosc header is not taken at its word") {
  const Bytes data = sample(4000, 2);
  Bytes stored = blosc(data);
  SUBCASE("an uninitialised chunk reads as zeros, never as old memory") {
    stored[BLOSC2_CHUNK_BLOSC2_FLAGS] = std::byte{BLOSC2_SPECIAL_UNINIT << 4};
    CHECK(decode({kBlosc}, stored, data.size()) == Bytes(data.size()));
  }
  SUBCASE("no plugin is looked for") {
    stored[BLOSC2_CHUNK_FLAGS] = (stored[2] & std::byte{31}) | std::byte{BLOSC_UDCODEC_FORMAT << 5};
    stored[BLOSC2_CHUNK_FILTER_CODES + int{BLOSC2_MAX_FILTERS}] = std::byte{37};
    CHECK_THROWS_WITH(decode({kBlosc}, stored, data.size()),
                      "the Blosc header is damaged, or names a plugin that fastread lacks");
  }
}

TEST_CASE("codecs that we can't undo are reported") {
  const std::vector<Codec> unsupported = {
      {"szip"}, {"shuffle"}, {"bitshuffle_lz4"}, {"bitshuffle", 4, 12}};
  for (const Codec& codec : unsupported) {
    CHECK_THROWS_AS(CodecChain({codec}), std::invalid_argument);
  }
}

TEST_CASE("threads share a chain") {
  std::vector<Codec> codecs;
  const Bytes data = sample(20'000);
  Bytes stored = data;
  for (const Encoding& encoding : kEncodings) {
    codecs.push_back(encoding.codec);
    stored = encoding.encode(stored);
  }
  const CodecChain chain(codecs);
  std::vector<Bytes> results(4, Bytes(data.size()));
  {
    std::vector<std::jthread> threads;
    for (Bytes& result : results) {
      threads.emplace_back([&] {
        for (int i = 0; i < 50; ++i) chain.decode(stored, 0, result);
      });
    }
  }
  CHECK(std::ranges::count(results, data) == 4);
}

}  // namespace
}  // namespace fastread::codec_test
