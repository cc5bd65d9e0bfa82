// Where an array's chunks are stored. Only the chunks that a batch wants are ever looked up.
//
// Ownership: an index owns its layout and shares its blobs. Threads: the workers, side by side.
#pragma once

#include "engine/fetch.h"
#include "plan/layout.h"

namespace fastread {

struct ChunkLocation {
  enum State {
    kUnwritten,  // it holds the fill value, as does a kWholeIfPresent blob that is absent
    kStored,
    kInShard,  // ShardLookup finds it
  };

  State state = kUnwritten;
  Extent extent = {};
  uint32_t skipped = 0;  // as CodecChain::decode() takes it
};

class ChunkIndex {
 public:
  // For an index with no table, whose chunks are all read whole.
  explicit ChunkIndex(Grid grid) : layout_(std::move(grid), {}, /*filtered=*/true) {}
  virtual ~ChunkIndex() = default;

  const Layout& layout() const { return layout_; }
  // The one blob that holds all chunks, if there is one.
  virtual std::shared_ptr<const Blob> blob() const { return nullptr; }
  // At most this many chunks have been written.
  virtual uint64_t written_chunks() const { return layout_.grid().chunk_count(); }

  // `blob` is the number of blob(). Any other gets its number from fetch.add().
  virtual ChunkLocation find(uint64_t chunk, uint32_t blob, Fetch& fetch) const = 0;

  // Throws ReadError if a kWholeIfPresent blob that was not found does not mean the fill value.
  virtual void check_absent(uint64_t /*chunk*/) const {}
  // Whether verify() is due after a batch's reads. `met_absent` says that a blob was not there.
  enum class Check { kNone, kQuick, kBlocking };
  virtual Check check_after(bool /*met_absent*/) const { return Check::kNone; }
  // Throws ReadError unless the array is still the one that was opened.
  virtual void verify() const {}

 protected:
  explicit ChunkIndex(Layout layout) : layout_(std::move(layout)) {}

 private:
  const Layout layout_;
};

// A list of the written chunks of one blob. The planner reads unfiltered ones from it in part.
class ChunkTable final : public ChunkIndex {
 public:
  ChunkTable(std::shared_ptr<const Blob> blob, std::span<const int64_t> shape,
             std::span<const int64_t> chunk, uint64_t item_size,
             std::span<const StoredChunk> chunks, bool filtered)
      : ChunkIndex(Layout(Grid(shape, chunk, item_size), {chunks.begin(), chunks.end()}, filtered)),
        blob_(std::move(blob)) {}

  std::shared_ptr<const Blob> blob() const override { return blob_; }
  uint64_t written_chunks() const override { return layout().chunks().size(); }

  ChunkLocation find(uint64_t chunk, uint32_t blob, Fetch&) const override {
    const StoredChunk* stored = layout().find(chunk);
    if (!stored) return {};
    return {ChunkLocation::kStored, {stored->offset, stored->size, blob}, stored->skipped};
  }

 private:
  const std::shared_ptr<const Blob> blob_;
};

}  // namespace fastread
