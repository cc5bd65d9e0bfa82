// Finds a batch's chunks in their shards: first it opens the shards that are new or were replaced,
// then it reads their indexes, all side by side. The batch sees one version of each shard.
//
// Ownership: it borrows the request and the indexes. Threads: the request's coroutine.
#pragma once

#include "engine/request.h"
#include "engine/zarr_index.h"

namespace fastread {

class ShardLookup {
 public:
  explicit ShardLookup(Request& request) : request_(request) {}

  // For a chunk of which `index` has said kInShard.
  void add(const ChunkIndex& index, uint64_t chunk, uint32_t tag);
  bool empty() const { return chunks_.empty(); }

  // Calls `found` with the tag and the direct location of each chunk.
  Task locate(std::function<void(uint32_t, ChunkLocation)> found);
  // Whether a whole shard was not there.
  bool met_absent() const { return met_absent_; }

 private:
  struct Wanted {
    const ZarrIndex* index;
    ZarrIndex::Place place;
    uint32_t tag;
  };
  struct Touched {
    const ZarrIndex* index;
    uint64_t number;
    std::span<const Wanted> chunks;
    std::shared_ptr<const Shard> shard;  // null while its index is unread, and if it is absent
    Folder::Member member = {};
  };

  void group_by_shard();
  Task open_shards();
  Task read_indexes();

  Request& request_;
  std::vector<Wanted> chunks_;
  std::vector<Touched> shards_;
  bool met_absent_ = false;
};

}  // namespace fastread
