#include "engine/shard_lookup.h"

#include <algorithm>

namespace fastread {

void ShardLookup::add(const ChunkIndex& index, uint64_t chunk, uint32_t tag) {
  const auto& sharded = static_cast<const ZarrIndex&>(index);
  chunks_.push_back({&sharded, sharded.place_of(chunk), tag});
}

Task ShardLookup::locate(std::function<void(uint32_t, ChunkLocation)> found) {
  group_by_shard();
  co_await open_shards();
  co_await read_indexes();
  for (const Touched& touched : shards_) {
    const Shard* shard = touched.shard.get();
    const uint32_t blob = shard ? request_.fetch().add(shard->member.blob) : 0;
    met_absent_ = met_absent_ || !shard;
    for (const Wanted& chunk : touched.chunks) {
      found(chunk.tag,
            shard ? touched.index->locate(*shard, chunk.place.entry, blob) : ChunkLocation{});
    }
  }
}

void ShardLookup::group_by_shard() {
  const auto shard_of = [](const Wanted& chunk) {
    return std::pair(chunk.index, chunk.place.shard);
  };
  std::ranges::sort(chunks_, {}, shard_of);
  for (auto first = chunks_.begin(), end = first; first != chunks_.end(); first = end) {
    while (end != chunks_.end() && shard_of(*end) == shard_of(*first)) ++end;
    const auto [index, number] = shard_of(*first);
    shards_.push_back({index, number, {first, end}, index->kept(number)});
  }
}

Task ShardLookup::open_shards() {
  const auto open = [&](size_t first, size_t end) {
    for (Touched& touched : std::span(shards_).subspan(first, end - first)) {
      const ZarrIndex& index = *touched.index;
      const Folder::Member known = touched.shard ? touched.shard->member : Folder::Member{};
      touched.member = index.folder().open(index.key_of(touched.number), known);
      if (touched.member.blob != known.blob) touched.shard = nullptr;
    }
  };
  const bool may_block = std::ranges::any_of(shards_, [](const Touched& touched) {
    return !touched.shard && touched.index->folder().may_block();
  });
  co_await request_.share_calls(shards_.size(), may_block, std::ref(open));
}

Task ShardLookup::read_indexes() {
  std::vector<Extent> extents;
  for (uint32_t i = 0; i < shards_.size(); ++i) {
    Touched& touched = shards_[i];
    if (touched.shard || !touched.member.blob) continue;
    if (const Extent index = touched.index->index_in(touched.member); index.bytes > 0) {
      extents.push_back({index.offset, index.bytes, request_.fetch().add(touched.member.blob), i});
    } else {
      touched.shard = touched.index->keep(touched.number, touched.member, {});
    }
  }
  const auto keep = [&](const Fetched& index) {
    Touched& touched = shards_[index.extent.tag];
    touched.shard = touched.index->keep(touched.number, touched.member, index.bytes);
  };
  const FetchOptions options{.verify_first = true};
  if (!extents.empty()) co_await request_.fetch().read(std::move(extents), keep, options);
}

}  // namespace fastread
