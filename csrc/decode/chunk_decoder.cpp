#include "decode/chunk_decoder.h"

#include <new>

#include "store/process.h"

namespace fastread {
namespace {

// Larger chunks take long enough to decode that a fresh buffer hardly shows.
constexpr uint64_t kMaxScratchBytes = 8 << 20;

std::shared_ptr<std::byte[]> allocate(uint64_t bytes) {
  // A short row of an aligned chunk touches one cache line, not two.
  static constexpr std::align_val_t kLine{64};
  if (bytes > memory_limit()) throw std::bad_alloc();
  return {new (kLine) std::byte[bytes], [](std::byte* chunk) { operator delete[](chunk, kLine); }};
}

std::shared_ptr<std::byte[]> scratch(uint64_t bytes) {
  thread_local std::shared_ptr<std::byte[]> kept;
  thread_local uint64_t kept_bytes = 0;
  if (bytes > kMaxScratchBytes) return allocate(bytes);
  if (bytes > kept_bytes) {
    kept = allocate(bytes);
    kept_bytes = bytes;
  }
  return kept;
}

}  // namespace

ChunkDecoder::ChunkDecoder(const Layout& layout, const std::vector<Codec>& codecs, std::string fill)
    : chunk_bytes_(layout.grid().chunk_bytes()),
      codecs_(codecs),
      fill_(fill.find_first_not_of('\0') == std::string::npos ? "" : std::move(fill)) {
  const uint64_t item_size = layout.grid().item_size();
  if (layout.filtered() && chunk_bytes_ > kMaxFilteredChunkBytes) {
    throw std::invalid_argument("its filtered chunks are too large to decode");
  }
  if (!fill_.empty() && (item_size == 0 || fill_.size() % item_size != 0)) {
    throw std::invalid_argument("its fill value is not a whole number of items");
  }
}

std::shared_ptr<const std::byte[]> ChunkDecoder::decode(std::span<const std::byte> stored,
                                                        uint32_t skipped) const {
  auto chunk = allocate(chunk_bytes_);
  codecs_.decode(stored, skipped, {chunk.get(), chunk_bytes_});
  return chunk;
}

void ChunkDecoder::decode_and_place(std::span<const std::byte> stored, uint32_t skipped,
                                    const Planner& planner, const WantedChunk& wanted,
                                    std::byte* out) const {
  std::shared_ptr<std::byte[]> space;
  std::byte* decoded = nullptr;
  planner.for_each_block(wanted, [&](const Block& block) {
    if (!decoded) {
      if (block.bytes != chunk_bytes_) space = scratch(chunk_bytes_);
      decoded = space ? space.get() : out + block.target;
      codecs_.decode(stored, skipped, {decoded, chunk_bytes_});
      if (!space) return;
    }
    copy_block(block, decoded, out);
  });
}

// The pattern repeats from the start of the chunk.
void ChunkDecoder::fill(const Block& block, std::byte* out) const {
  block.for_each(0, [&](uint64_t source, uint64_t target) {
    std::byte* to = out + target;
    if (fill_.empty()) return static_cast<void>(std::memset(to, 0, block.bytes));
    const size_t seed = std::min<size_t>(fill_.size(), block.bytes);
    for (size_t i = 0; i < seed; ++i) to[i] = std::byte(fill_[(source + i) % fill_.size()]);
    for (size_t done = seed; done < block.bytes; done *= 2) {
      std::memcpy(to + done, to, std::min<size_t>(done, block.bytes - done));
    }
  });
}

}  // namespace fastread
