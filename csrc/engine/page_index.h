// A Parquet column, and what has been learnt of its pages. A column chunk is *listed* when a batch
// first needs it, and a page is *mapped* when it is first read. Both can be saved.
//
// Ownership: a PageColumn shares its shards, which own their indexes and share their blobs.
// Threads: any. Each part of an index is set once and without a lock, so a fork finds none held.
#pragma once

#include <atomic>

#include "decode/page/page_decoder.h"
#include "engine/blob_set.h"
#include "engine/engine.h"

namespace fastread {

template <class T>
class SetOnce {
 public:
  SetOnce() = default;
  SetOnce(SetOnce&& other) : value_(other.value_.exchange(nullptr)) {}
  ~SetOnce() { delete get(); }

  const T* get() const { return value_.load(std::memory_order_acquire); }
  // Whether this call was the first.
  bool set(T value) const {
    auto owned = std::make_unique<const T>(std::move(value));
    const T* none = nullptr;
    return value_.compare_exchange_strong(none, owned.get()) && owned.release();
  }

 private:
  mutable std::atomic<const T*> value_ = nullptr;
};

struct PagePlace {
  uint64_t offset = 0;
  uint32_t bytes = 0;  // with the header
  uint32_t continues_row = false;
  // How many entries come before it in the chunk. For lists, how many rows start before it.
  uint64_t first = 0;
};

// Whether an index that has the map stays under 2% of the data.
bool is_worth_keeping(const page::PageMap& map, const PagePlace& place);

struct PageTable {
  explicit PageTable(std::vector<PagePlace> listed)
      : places(std::move(listed)), maps(places.size()) {}

  // The number of data pages. The dictionary, which may have no bytes, is listed after them, and
  // its `first` is where they end.
  uint32_t dictionary() const { return places.size() - 1; }

  std::vector<PagePlace> places;
  // Set to null where the map would be too large to keep.
  std::vector<SetOnce<std::shared_ptr<const page::PageMap>>> maps;
};

class ColumnShard;

struct ColumnChunk {
  const ColumnShard& shard;
  page::ChunkFormat format;
  uint64_t offset, end;                // of its pages
  uint64_t index_offset, index_bytes;  // of its offset index, if it has one
  SetOnce<PageTable> table = {};

  // Throws ReadError in place of the DecodeError of `work`, which is about the bytes at `at`.
  auto explaining(uint64_t at, auto work) const;
};

// One column of one file.
class ColumnShard {
 public:
  // The file starts at `start` in the blob, and has `size` bytes. `depths` gives the depth that
  // each definition level stands for. Throws ReadError if the chunks don't fit the file.
  ColumnShard(std::shared_ptr<const Blob> blob, uint64_t start, uint64_t size,
              page::ColumnType type, std::vector<uint8_t> depths,
              std::span<const page::ChunkMetadata> chunks);

  const uint64_t id;  // never reused, so it can key the cache
  const std::shared_ptr<const Blob> blob;
  const uint64_t start;
  const page::ColumnType type;
  // A depth is the level that an entry would have if every field could be null. So it is the same
  // in shards that differ in that.
  const std::vector<uint8_t> depths;

  // Those that have rows.
  const std::vector<ColumnChunk>& chunks() const { return chunks_; }
  uint64_t dictionary_bytes() const { return dictionary_bytes_; }

  void set_table(const ColumnChunk& chunk, std::vector<PagePlace> places) const;
  // It drops a map that is not worth keeping.
  void set_map(const PageTable& table, uint32_t page,
               std::shared_ptr<const page::PageMap> map) const;

  // How many chunks are listed and pages mapped.
  uint64_t progress() const { return progress_; }
  bool is_complete() const { return unindexed_ == 0; }
  std::string save() const;
  // Adds what save() gave for this version of the file. Throws DecodeError if it is cut short.
  void load(std::span<const std::byte> saved) const;

 private:
  std::vector<ColumnChunk> chunks_;
  uint64_t dictionary_bytes_ = 0;
  mutable std::atomic<uint64_t> progress_ = 0;
  mutable std::atomic<int64_t> unindexed_ = 0;  // chunks, and data pages of those that are listed
};

auto ColumnChunk::explaining(uint64_t at, auto work) const {
  try {
    return work();
  } catch (const DecodeError& cause) {
    throw ReadError(cause.what(), shard.blob->name(), at);
  }
}

// The shards' rows, one shard after another. Their types differ at most in their levels.
class PageColumn {
 public:
  struct Chunk {
    const ColumnChunk& stored;
    uint32_t blob;
  };

  // An entry that is less deep than `item_depth` is a null or empty list.
  PageColumn(std::string name, std::vector<std::shared_ptr<ColumnShard>> shards,
             uint8_t item_depth);

  const std::string name;
  const uint8_t item_depth;

  const page::ColumnType& type() const { return shards_[0]->type; }
  const BlobSet& blobs() const { return blobs_; }
  uint64_t rows() const { return first_rows_.back(); }
  uint64_t row_bytes() const { return decoded_bytes_ / std::max<uint64_t>(rows(), 1); }

  size_t chunk_of(uint64_t row) const {
    return std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
  }
  const Chunk& chunk(size_t number) const { return chunks_[number]; }
  uint64_t first_row(size_t chunk) const { return first_rows_[chunk]; }

  // Whether a dictionary is decoded whole and kept, or else read in part as data pages are.
  bool keeps_dictionaries() const;
  void drop_from_cache(Engine& engine) const;

 private:
  std::vector<std::shared_ptr<ColumnShard>> shards_;
  BlobSet blobs_;
  std::vector<Chunk> chunks_;
  std::vector<uint64_t> first_rows_{0};
  uint64_t decoded_bytes_ = 0, dictionary_bytes_ = 0;
};

}  // namespace fastread
