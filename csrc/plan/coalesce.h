// Merges wanted pieces of files into reads. A pure function; any thread may call it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace fastread {

struct MergeLimits {
  uint64_t gap_bytes;   // the longest hole worth reading to save a request
  uint64_t read_bytes;  // merging never makes a read longer than this
};

// One request to the storage. It covers the pieces `first` to `first + count`.
struct MergedRead {
  uint64_t offset;
  uint64_t bytes;
  uint32_t blob;
  uint32_t first;
  uint32_t count;

  bool operator==(const MergedRead&) const = default;
};

inline uint64_t total_bytes(std::span<const MergedRead> reads) {
  uint64_t bytes = 0;
  for (const MergedRead& read : reads) bytes += read.bytes;
  return bytes;
}

// Sorts `pieces`, which have `blob`, `offset` and `end()`, and returns reads in file order. A piece
// within an earlier one, such as a duplicate, never costs a read.
template <class Piece>
std::vector<MergedRead> coalesce(std::span<Piece> pieces, MergeLimits limits) {
  const auto before = [](const Piece& a, const Piece& b) {
    return a.blob != b.blob ? a.blob < b.blob : a.offset < b.offset;
  };
  if (!std::ranges::is_sorted(pieces, before)) std::ranges::sort(pieces, before);

  std::vector<MergedRead> reads;
  reads.reserve(pieces.size());
  for (uint32_t index = 0; index < pieces.size(); ++index) {
    const Piece& piece = pieces[index];
    if (!reads.empty() && reads.back().blob == piece.blob) {
      MergedRead& read = reads.back();
      const uint64_t merged = std::max(read.bytes, piece.end() - read.offset);
      const bool near = piece.offset <= read.offset + read.bytes + limits.gap_bytes;
      if (merged == read.bytes || (near && merged <= limits.read_bytes)) {
        read.bytes = merged;
        ++read.count;
        continue;
      }
    }
    reads.push_back({piece.offset, piece.end() - piece.offset, piece.blob, index, 1});
  }
  return reads;
}

}  // namespace fastread
