#include "decode/chunk_decoder.h"

#include <new>

#include "codec/scratch.h"
#include "store/process.h"

namespace fastread {
namespace {

size_t within_memory(uint64_t bytes) {
  if (bytes > memory_limit()) throw std::bad_alloc();
  return bytes;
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
  // A short row of an aligned chunk touches one cache line, not two.
  static constexpr std::align_val_t kAlignment{64};
  const auto free = [](std::byte* chunk) { operator delete[](chunk, kAlignment); };
  std::shared_ptr<std::byte[]> chunk(new (kAlignment) std::byte[within_memory(chunk_bytes_)], free);
  codecs_.decode(stored, skipped, {chunk.get(), chunk_bytes_});
  return chunk;
}

void ChunkDecoder::decode_and_place(std::span<const std::byte> stored, uint32_t skipped,
                                    const Planner& planner, const WantedChunk& wanted,
                                    std::byte* out) const {
  codec::Scratch scratch;
  std::byte* decoded = nullptr;
  planner.for_each_block(wanted, [&](const Block& block) {
    if (!decoded) {
      const bool in_place = block.bytes == chunk_bytes_;
      decoded = in_place ? out + block.target : scratch.get(within_memory(chunk_bytes_)).data();
      codecs_.decode(stored, skipped, {decoded, chunk_bytes_});
      if (in_place) return;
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
