#include "engine/page_index.h"

#include <ranges>

namespace fastread {
namespace {

using page::PageMap;

constexpr uint64_t kStoredBytesPerMapByte = 55;  // which leaves some of the 2% for the page table
// parquet-mr before 1.2.9 left the dictionary's header out of a chunk's size.
constexpr uint64_t kUncountedHeaderBytes = 100;

enum MapState : uint8_t { kUnmapped, kTooLarge, kKept };

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (std::ranges::range<T>) {
    write(out, static_cast<uint32_t>(value.size()));
    for (const auto& item : value) write(out, item);
  } else {
    static_assert(std::has_unique_object_representations_v<T>);
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

template <class T>
void read(codec::Cursor& in, T& value) {
  if constexpr (std::ranges::range<T>) {
    const uint32_t count = in.little_endian<uint32_t>();
    const auto bytes = in.take(count * sizeof value[0]);
    value.resize(count);
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(value.data()));
  } else {
    std::memcpy(&value, in.take(sizeof value).data(), sizeof value);
  }
}

// Writers put 0 for a page that is not there.
int64_t first_offset(const page::ChunkMetadata& chunk) {
  const bool has_dictionary = chunk.dictionary_offset > 0;
  return has_dictionary ? std::min(chunk.dictionary_offset, chunk.data_offset) : chunk.data_offset;
}

}  // namespace

bool is_worth_keeping(const PageMap& map, const PagePlace& place) {
  return map.saved_bytes() <= place.bytes / kStoredBytesPerMapByte;
}

ColumnShard::ColumnShard(std::shared_ptr<const Blob> file, uint64_t file_start, uint64_t size,
                         page::ColumnType column_type, std::vector<uint8_t> level_depths,
                         std::span<const page::ChunkMetadata> chunks)
    : id(ChunkCache::new_array_id()),
      blob(std::move(file)),
      start(file_start),
      type(column_type),
      depths(std::move(level_depths)) {
  const auto is_inside = [&](uint64_t offset, uint64_t bytes) {
    return offset <= size && bytes <= size - offset;
  };
  for (const page::ChunkMetadata& chunk : chunks) {
    if (chunk.rows == 0) continue;
    const uint64_t offset = first_offset(chunk), rows = chunk.rows, entries = chunk.entries;
    const bool has_index = chunk.index_offset > 0 && chunk.index_bytes > 0;
    if (!is_inside(offset, chunk.stored_bytes) ||
        (has_index && !is_inside(chunk.index_offset, chunk.index_bytes))) {
      throw ReadError("the footer places a column outside the file", blob->name());
    }
    const uint64_t each = type.row_entries;
    if (chunk.entries < chunk.rows || (each && (entries % each || entries / each != rows))) {
      throw ReadError("the footer's counts of rows and values disagree", blob->name());
    }
    const uint64_t end = std::min(offset + chunk.stored_bytes + kUncountedHeaderBytes, size);
    const page::ChunkFormat format{type, static_cast<page::Compression>(chunk.compression), rows,
                                   entries, static_cast<uint64_t>(chunk.decoded_bytes)};
    const uint64_t index_bytes = has_index ? chunk.index_bytes : 0;
    chunks_.push_back(
        {*this, format, start + offset, start + end, start + chunk.index_offset, index_bytes});
    dictionary_bytes_ += chunk.data_offset - offset;
  }
  unindexed_ = chunks_.size();
}

void ColumnShard::set_table(const ColumnChunk& chunk, std::vector<PagePlace> places) const {
  const int64_t data_pages = places.size() - 1;
  if (!chunk.table.set(PageTable(std::move(places)))) return;
  unindexed_ += data_pages - 1;
  ++progress_;
}

void ColumnShard::set_map(const PageTable& table, uint32_t page,
                          std::shared_ptr<const PageMap> map) const {
  if (map && !is_worth_keeping(*map, table.places[page])) map = nullptr;
  if (!table.maps[page].set(std::move(map))) return;
  unindexed_ -= page != table.dictionary();
  ++progress_;
}

std::string ColumnShard::save() const {
  std::string out;
  for (const ColumnChunk& chunk : chunks_) {
    const PageTable* table = chunk.table.get();
    write(out, table ? std::span(table->places) : std::span<const PagePlace>());
    if (!table) continue;
    for (const auto& once : table->maps) {
      const auto* map = once.get();
      write(out, !map ? kUnmapped : *map ? kKept : kTooLarge);
      if (map && *map) PageMap::each_member(**map, [&](const auto& member) { write(out, member); });
    }
  }
  return out;
}

void ColumnShard::load(std::span<const std::byte> saved) const {
  codec::Cursor in(saved, "saved index");
  for (const ColumnChunk& chunk : chunks_) {
    std::vector<PagePlace> places;
    read(in, places);
    if (places.empty()) continue;
    set_table(chunk, std::move(places));
    const PageTable& table = *chunk.table.get();
    for (uint32_t page = 0; page < table.maps.size(); ++page) {
      const uint8_t state = in.little_endian<uint8_t>();
      const auto map = state == kKept ? std::make_shared<PageMap>() : nullptr;
      if (map) PageMap::each_member(*map, [&](auto& member) { read(in, member); });
      if (state != kUnmapped) set_map(table, page, map);
    }
  }
}

PageColumn::PageColumn(std::string column_name, std::vector<std::shared_ptr<ColumnShard>> shards,
                       uint8_t least_item_depth)
    : name(std::move(column_name)), item_depth(least_item_depth), shards_(std::move(shards)) {
  if (shards_.empty()) throw std::invalid_argument("a column needs at least one shard");
  for (const auto& shard : shards_) {
    const uint32_t blob = blobs_.add(shard->blob);
    dictionary_bytes_ += shard->dictionary_bytes();
    for (const ColumnChunk& chunk : shard->chunks()) {
      chunks_.push_back({chunk, blob});
      first_rows_.push_back(first_rows_.back() + chunk.format.rows);
      decoded_bytes_ += chunk.format.decoded_bytes;
    }
  }
}

// A row of a list needs values from all over its dictionary. Otherwise they should all fit, also
// once they are decompressed, and beside those of other columns.
bool PageColumn::keeps_dictionaries() const {
  return type().row_entries != 1 || dictionary_bytes_ <= Runtime::kDictionaryBytes / 8;
}

void PageColumn::drop_from_cache(Engine& engine) const {
  std::unordered_set<uint64_t> ids;
  for (const auto& shard : shards_) ids.insert(shard->id);
  const auto runtime = engine.runtime();
  runtime->cache.forget(ids);
  runtime->dictionaries.forget(ids);
}

}  // namespace fastread
