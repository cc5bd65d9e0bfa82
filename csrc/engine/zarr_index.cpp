#include "engine/zarr_index.h"

#include <stdexcept>

#include "store/process.h"

namespace fastread {
namespace {

constexpr uint64_t kNoChunk = UINT64_MAX;  // as both the offset and the size of an entry
constexpr uint64_t kShareOfMemory = 16;
constexpr uint64_t kBlobBytes = 2048;  // with its name, and a signed URL

constinit uint64_t kept_bytes = 0;  // guarded by process_mutex()

uint64_t bytes_of(const Shard& shard) {
  return kBlobBytes + shard.entries.size() * sizeof(Shard::Entry);
}

ReadError damage(const std::string& cause, const Folder::Member& member, uint64_t offset) {
  return {cause, member.blob->name(), static_cast<int64_t>(offset)};
}

}  // namespace

ZarrIndex::ZarrIndex(Grid grid, bool filtered, std::shared_ptr<const Folder> folder, ChunkKeys keys,
                     Sharding sharding, std::shared_ptr<const ZarrMetadata> metadata)
    : ChunkIndex(Layout(std::move(grid), {}, filtered)),
      folder_(std::move(folder)),
      keys_(std::move(keys)),
      sharding_(std::move(sharding)),
      index_codecs_(sharding_.index_codecs),
      metadata_(std::move(metadata)) {
  const size_t rank = layout().grid().rank();
  bool fits = keys_.rank <= rank;
  uint64_t last_entry = 0;
  for (size_t axis = 0; fits && axis < rank; ++axis) {
    const uint64_t chunks = layout().grid().chunks_along(axis);
    const uint64_t in_shard = has_shards() ? sharding_.chunks.at(axis) : 1;
    const uint64_t stride = has_shards() ? sharding_.strides.at(axis) : 0;
    fits = in_shard > 0 && !__builtin_mul_overflow(entry_count_, in_shard, &entry_count_);
    if (fits) axes_.push_back({chunks, in_shard, (chunks + in_shard - 1) / in_shard, stride});
    last_entry += (in_shard - 1) * stride;
  }
  if (!fits || last_entry >= entry_count_ ||
      (has_shards() && entry_count_ > sharding_.index_bytes / sizeof(Shard::Entry))) {
    throw std::invalid_argument("the array's keys or shards don't fit its chunks");
  }
}

ZarrIndex::~ZarrIndex() {
  std::lock_guard lock(process_mutex());
  for (const auto& [number, shard] : kept_) kept_bytes -= bytes_of(*shard);
}

ChunkLocation ZarrIndex::find(uint64_t chunk, uint32_t, Fetch& fetch) const {
  if (has_shards() || !layout().filtered()) return {ChunkLocation::kInShard};
  const auto known = folder_->may_block() ? kept(chunk) : nullptr;
  const Folder::Member member = known ? known->member : folder_->find(key_of(chunk));
  if (!member.blob) return {};
  // It learns its version from its first read, and from then on the disk cache can serve it.
  if (!known && !member.size && member.blob->as_remote()) {
    insert(chunk, std::make_shared<Shard>(Shard{member}));
  }
  const Extent extent{.offset = member.start,
                      .bytes = member.size.value_or(layout().grid().chunk_bytes()),
                      .blob = fetch.add(member.blob),
                      .kind = member.size ? Extent::kRange : Extent::kWholeIfPresent};
  return {ChunkLocation::kStored, extent, member.skipped};
}

// Over a network it costs a round trip, so there it is made only where the fill value is at stake.
ChunkIndex::Check ZarrIndex::check_after(bool met_absent) const {
  if (!metadata_) return Check::kNone;
  if (metadata_->may_block()) return met_absent ? Check::kBlocking : Check::kNone;
  return met_absent || metadata_->has_text() ? Check::kQuick : Check::kNone;
}

ZarrIndex::Place ZarrIndex::place_of(uint64_t chunk) const {
  Place place{0, 0};
  uint64_t shard_stride = 1;
  for (size_t axis = axes_.size(); axis-- > 0;) {
    const Axis& along = axes_[axis];
    const uint64_t coordinate = chunk % along.chunks;
    chunk /= along.chunks;
    place.shard += coordinate / along.chunks_in_shard * shard_stride;
    place.entry += coordinate % along.chunks_in_shard * along.entry_stride;
    shard_stride *= along.shards;
  }
  return place;
}

std::string ZarrIndex::key_of(uint64_t shard) const {
  std::string coordinates;
  for (size_t done = 0; done < keys_.rank; ++done) {
    const uint64_t shards = axes_[axes_.size() - 1 - done].shards;
    coordinates.insert(0, std::to_string(shard % shards) + (done ? keys_.separator : ""));
    shard /= shards;
  }
  return keys_.prefix + coordinates;
}

std::shared_ptr<const Shard> ZarrIndex::kept(uint64_t shard) const {
  std::lock_guard lock(process_mutex());
  const auto found = kept_.find(shard);
  return found == kept_.end() ? nullptr : found->second;
}

Extent ZarrIndex::index_in(const Folder::Member& member) const {
  const uint64_t bytes = sharding_.index_bytes;
  if (*member.size < bytes) {
    throw damage("the shard is cut short: it is smaller than its index", member, member.start);
  }
  return {member.start + (sharding_.index_at_end ? *member.size - bytes : 0), bytes};
}

std::shared_ptr<const Shard> ZarrIndex::keep(uint64_t number, Folder::Member member,
                                             std::span<const std::byte> index) const {
  const auto shard = std::make_shared<Shard>(Shard{member, {entry_count_, {0, *member.size}}});
  try {
    if (has_shards()) {
      index_codecs_.decode(index, 0, std::as_writable_bytes(std::span(shard->entries)));
    }
  } catch (const DecodeError& cause) {
    throw damage(std::string("the shard's index is damaged or cut short: ") + cause.what(), member,
                 index_in(member).offset);
  }
  if (sharding_.index_is_big_endian) {
    for (Shard::Entry& entry : shard->entries) {
      entry = {__builtin_bswap64(entry.offset), __builtin_bswap64(entry.bytes)};
    }
  }
  insert(number, shard);
  return shard;
}

ChunkLocation ZarrIndex::locate(const Shard& shard, uint64_t entry, uint32_t blob) const {
  const Folder::Member& member = shard.member;
  const auto [offset, bytes] = shard.entries[entry];
  if (offset == kNoChunk && bytes == kNoChunk) return {};
  if (offset > *member.size || bytes > *member.size - offset) {
    throw damage("the shard is damaged or cut short: its index puts a chunk past its end", member,
                 index_in(member).offset);
  }
  if (const uint64_t due = layout().grid().chunk_bytes(); !layout().filtered() && bytes != due) {
    throw damage("the chunk has " + std::to_string(bytes) + " bytes, but its shape holds " +
                     std::to_string(due),
                 member, member.start + offset);
  }
  return {ChunkLocation::kStored, {member.start + offset, bytes, blob}, member.skipped};
}

// Under random reads, evicting any one does as well as evicting the least recently used.
void ZarrIndex::insert(uint64_t number, std::shared_ptr<const Shard> shard) const {
  std::vector<std::shared_ptr<const Shard>> evicted;  // closed after the lock is released
  const uint64_t budget = memory_limit() / kShareOfMemory;
  std::lock_guard lock(process_mutex());
  const auto evict = [&](auto place) {
    kept_bytes -= bytes_of(*evicted.emplace_back(std::move(place->second)));
    kept_.erase(place);
  };
  if (const auto older = kept_.find(number); older != kept_.end()) evict(older);
  while (!kept_.empty() && kept_bytes + bytes_of(*shard) > budget) evict(kept_.begin());
  kept_bytes += bytes_of(*kept_.emplace(number, shard).first->second);
}

}  // namespace fastread
