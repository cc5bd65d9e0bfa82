// Reads a selection of a dataset: first the bytes that are stored as they are, then the chunks that
// need no read, being cached or never written, and last the chunks that had to be looked up.
//
// Ownership: it borrows the output. Threads: as request.h says.
#pragma once

#include "engine/dataset.h"
#include "engine/shard_lookup.h"

namespace fastread {

class ArrayRequest final : public Request {
 public:
  using Numbers = std::span<const int64_t>;

  // The coordinates are as Selection takes them, and are copied. These throw std::invalid_argument
  // unless `out` has the selection's size.
  ArrayRequest(const std::shared_ptr<const Dataset>& dataset, Numbers starts, Numbers lengths,
               std::span<std::byte> out)
      : ArrayRequest(dataset, Selection::rows(dataset->stack(), starts, lengths), out) {}
  ArrayRequest(const std::shared_ptr<const Dataset>& dataset, Numbers corners, Numbers extent,
               Numbers step, std::span<std::byte> out)
      : ArrayRequest(dataset, Selection::boxes(dataset->stack(), corners, extent, step), out) {}
  // A preload: reads everything into the page cache, and into the chunk cache if it fits.
  explicit ArrayRequest(const std::shared_ptr<const Dataset>& dataset);

 private:
  // The planner's chunks by what they need. Each is known by its place in Planner::chunks().
  struct Needs {
    std::vector<std::pair<uint32_t, ChunkCache::Chunk>> nothing;  // null if it was never written
    std::vector<Extent> decoding, unfiltered;
    std::vector<uint32_t> skipped;  // for each chunk
    bool has_whole_blobs = false;
  };

  ArrayRequest(const std::shared_ptr<const Dataset>& dataset, Selection selection,
               std::span<std::byte> out);

  Task read() override;
  bool is_quick() const override;
  std::string name_for(const ReadError& error) const override { return dataset_.name_for(error); }

  Task read_chunks();
  Needs find_chunks(ShardLookup& shards);
  void note(Needs& needs, uint32_t wanted, ChunkLocation location) const;
  Task copy_unfiltered(const std::vector<Extent>& chunks);
  Task verify_indexes();
  void place_known(const Needs& needs, size_t first, size_t end) const;
  void decode(const Fetched& stored, uint32_t skipped);

  const ChunkIndex& index_of(const WantedChunk& wanted) const {
    return *dataset_.array(wanted.member).index;
  }

  const Dataset& dataset_;  // kept by the Fetch
  Planner planner_;
  std::byte* const out_ = nullptr;  // null in a preload
  std::atomic<bool> met_absent_ = false;
};

}  // namespace fastread
