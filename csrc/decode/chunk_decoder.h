// How one array's stored chunks become rows.
//
// Ownership: the caller owns the stored bytes and the output.
// Threads: any; a decoder is immutable.
#pragma once

#include <memory>

#include "codec/chain.h"
#include "plan/planner.h"

namespace fastread {

// A filtered chunk is decoded whole, and the codecs count in 32 bits.
inline constexpr uint64_t kMaxFilteredChunkBytes = (uint64_t{1} << 31) - (1 << 20);

class ChunkDecoder {
 public:
  // `fill` is whole items, repeated through unwritten chunks, or empty for zeros. Throws
  // std::invalid_argument if the pieces don't fit together.
  ChunkDecoder(const Layout& layout, const std::vector<Codec>& codecs, std::string fill);

  uint64_t chunk_bytes() const { return chunk_bytes_; }

  // These two throw DecodeError. The first is for a chunk that is to be kept.
  std::shared_ptr<const std::byte[]> decode(std::span<const std::byte> stored,
                                            uint32_t skipped) const;
  void decode_and_place(std::span<const std::byte> stored, uint32_t skipped, const Planner& planner,
                        const WantedChunk& wanted, std::byte* out) const;

  // Writes a block of a chunk that was never written.
  void fill(const Block& block, std::byte* out) const;

 private:
  const uint64_t chunk_bytes_;
  const CodecChain codecs_;
  const std::string fill_;
};

}  // namespace fastread
