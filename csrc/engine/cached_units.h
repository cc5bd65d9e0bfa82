// Gets what is decoded as a whole, such as a page or a compressed buffer, from a cache or its blob.
//
// Ownership: it borrows everything. Threads: it is a stage of the request, and calls back on its
// workers, side by side.
#pragma once

#include "engine/request.h"

namespace fastread {

struct CachedUnit {
  ChunkCache::Key key;
  Extent extent;
};

// Calls `use(i, decoded)` for each unit that is cached, and `decode(i, stored)` for the others.
// Using all of them takes as long as copying `use_bytes`.
inline Task each_unit(Request& request, ChunkCache& cache, const std::vector<CachedUnit>& units,
                      uint64_t use_bytes, std::function<void(size_t, const std::byte*)> use,
                      std::function<void(size_t, std::span<const std::byte>)> decode) {
  std::vector<ChunkCache::Key> keys;
  for (const CachedUnit& unit : units) keys.push_back(unit.key);
  std::vector<ChunkCache::Chunk> cached(units.size());
  cache.find(keys, cached);
  std::vector<Extent> misses;
  for (uint32_t i = 0; i < units.size(); ++i) {
    if (!cached[i]) misses.emplace_back(units[i].extent).tag = i;
  }
  if (const size_t hits = units.size() - misses.size()) {
    request.counters().cache_hits += hits;
    co_await request.share(units.size(), use_bytes / units.size() * hits,
                           [&](size_t first, size_t end) {
                             for (size_t i = first; i < end; ++i) {
                               if (cached[i]) use(i, std::exchange(cached[i], nullptr).get());
                             }
                           });
  }
  const auto arrived = [&](const Fetched& stored) {
    // A batch ahead of this one may have decoded it meanwhile.
    const size_t i = stored.extent.tag;
    cached[i] = cache.find(keys[i]);
    ++(cached[i] ? request.counters().cache_hits : request.counters().cache_misses);
    cached[i] ? use(i, std::exchange(cached[i], nullptr).get()) : decode(i, stored.bytes);
  };
  const FetchOptions options{.verify_first = cache.budget() > 0};
  if (!misses.empty()) co_await request.fetch().read(std::move(misses), arrived, options);
}

}  // namespace fastread
