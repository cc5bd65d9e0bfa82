// Where a Zarr array's chunks are: each in a member of a folder that is named after its place in
// the grid, either alone or with others in a shard. Nothing is held for one that no batch has met.
//
// A shard's index is kept together with the one version of the blob that it was read from, so an
// offset is never applied to another. All arrays together keep a sixteenth of the memory.
//
// Ownership: it shares its folder and its shards. Threads: any.
#pragma once

#include "codec/chain.h"
#include "engine/chunk_index.h"
#include "engine/zarr_metadata.h"

namespace fastread {

// A key is the prefix, and then the last `rank` coordinates with the separator between them.
struct ChunkKeys {
  std::string prefix;
  std::string separator;
  size_t rank = 0;
};

struct Sharding {
  std::vector<int64_t> chunks;   // in a shard, on each axis; empty if there are no shards
  std::vector<int64_t> strides;  // of the index, in entries
  std::vector<Codec> index_codecs;
  uint64_t index_bytes = 0;  // as it is stored
  bool index_at_end = true;
  bool index_is_big_endian = false;
};

// An uncompressed chunk that is read in part counts as a shard with one entry.
struct Shard {
  struct Entry {
    uint64_t offset;
    uint64_t bytes;
  };

  Folder::Member member;
  std::vector<Entry> entries = {};
};

class ZarrIndex final : public ChunkIndex {
 public:
  // Unless they are `filtered`, chunks are read in part. `metadata` may be null. Throws
  // std::invalid_argument if the pieces don't fit together.
  ZarrIndex(Grid grid, bool filtered, std::shared_ptr<const Folder> folder, ChunkKeys keys,
            Sharding sharding, std::shared_ptr<const ZarrMetadata> metadata);
  ~ZarrIndex() override;

  ChunkLocation find(uint64_t chunk, uint32_t, Fetch& fetch) const override;
  void check_absent(uint64_t chunk) const override { folder_->check_absent(key_of(chunk)); }
  Check check_after(bool met_absent) const override;
  void verify() const override { metadata_->verify(); }

  // The rest is for ShardLookup.

  struct Place {
    uint64_t shard;
    uint64_t entry;
  };
  Place place_of(uint64_t chunk) const;

  const Folder& folder() const { return *folder_; }
  std::string key_of(uint64_t shard) const;
  // Null if it is not kept.
  std::shared_ptr<const Shard> kept(uint64_t shard) const;

  // These three throw ReadError. The extent lacks its blob's number, and is empty without shards.
  Extent index_in(const Folder::Member& member) const;
  std::shared_ptr<const Shard> keep(uint64_t shard, Folder::Member member,
                                    std::span<const std::byte> index) const;
  ChunkLocation locate(const Shard& shard, uint64_t entry, uint32_t blob) const;

 private:
  struct Axis {
    uint64_t chunks;
    uint64_t chunks_in_shard;
    uint64_t shards;
    uint64_t entry_stride;
  };

  bool has_shards() const { return !sharding_.chunks.empty(); }
  void insert(uint64_t number, std::shared_ptr<const Shard> shard) const;

  const std::shared_ptr<const Folder> folder_;
  const ChunkKeys keys_;
  const Sharding sharding_;
  const CodecChain index_codecs_;
  const std::shared_ptr<const ZarrMetadata> metadata_;
  std::vector<Axis> axes_;
  uint64_t entry_count_ = 1;
  // Guarded by process_mutex().
  mutable std::unordered_map<uint64_t, std::shared_ptr<const Shard>> kept_;
};

}  // namespace fastread
