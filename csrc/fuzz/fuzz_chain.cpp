// Drives every codec through CodecChain. The input, which seed_chain.py also writes, is a Recipe
// and then the stored chunk.
//
// The sanitizer can't see into the codec libraries, so each chunk is decoded a second time between
// buffers that end at an unreadable page. The two outputs start out different and must end up
// equal, which shows that success leaves no byte unwritten.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "codec/chain.h"

namespace {

constexpr std::array kNames = {"",       "zlib",       "shuffle",        "fletcher32",
                               "lzf",    "blosc",      "lz4_blocks",     "zstd",
                               "blosc2", "bitshuffle", "bitshuffle_lz4", "bitshuffle_zstd",
                               "gzip",   "deflate",    "sized_lz4",      "crc32c"};

struct Recipe {
  uint16_t chunk_bytes, element_bytes;
  uint8_t skipped, block_elements;
  std::array<uint8_t, 4> codecs;  // indices into kNames; zero is none
};

std::vector<fastread::Codec> codecs_of(const Recipe& recipe) {
  std::vector<fastread::Codec> codecs;
  for (const uint8_t index : recipe.codecs) {
    if (index % kNames.size() == 0) continue;
    codecs.push_back({kNames[index % kNames.size()], std::max<uint32_t>(recipe.element_bytes, 1),
                      recipe.block_elements & ~7u});
  }
  return codecs;
}

// A multiple of every page size, and more than any chunk_bytes.
constexpr size_t kGuardedBytes = size_t{1} << 20;

std::span<std::byte> map_guarded() {
  void* pages = mmap(nullptr, 2 * kGuardedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, kGuardedBytes, PROT_READ | PROT_WRITE)) std::abort();
  return {static_cast<std::byte*>(pages), kGuardedBytes};
}

const std::span<std::byte> guarded_input = map_guarded(), guarded_output = map_guarded();

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Recipe recipe;
  if (size < sizeof recipe || size > kGuardedBytes) return 0;
  std::memcpy(&recipe, data, sizeof recipe);
  const auto stored = std::as_bytes(std::span(data, size)).subspan(sizeof recipe);
  const fastread::CodecChain chain(codecs_of(recipe));
  const auto decodes = [&](std::span<const std::byte> in, std::span<std::byte> out) {
    try {
      chain.decode(in, recipe.skipped, out);
      return true;
    } catch (const fastread::DecodeError&) {
      return false;
    }
  };

  std::vector<std::byte> first(recipe.chunk_bytes);
  const bool is_valid = decodes(stored, first);

  const auto copy = guarded_input.last(stored.size()), second = guarded_output.last(first.size());
  std::memcpy(copy.data(), stored.data(), copy.size());
  std::memset(second.data(), 0xff, second.size());
  if (decodes(copy, second) != is_valid) std::abort();
  if (is_valid && !first.empty() && std::memcmp(first.data(), second.data(), first.size())) {
    std::abort();
  }
  return 0;
}
