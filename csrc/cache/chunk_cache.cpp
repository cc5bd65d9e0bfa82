#include "cache/chunk_cache.h"

#include <algorithm>
#include <atomic>

namespace fastread {
namespace {

// Bookkeeping counts against the budget only past an allowance: a budget of n chunks then holds n
// chunks, and millions of tiny ones still can't outgrow it.
constexpr uint64_t kEntryOverheadBytes = 192;
constexpr uint64_t kFreeOverheadBytes = 16 << 20;

}  // namespace

uint64_t ChunkCache::new_array_id() {
  static constinit std::atomic<uint64_t> next = 0;
  return next++;
}

uint64_t ChunkCache::bytes() const {
  std::lock_guard lock(mutex_);
  return bytes_;
}

void ChunkCache::lend(uint64_t bytes) {
  Entries outside;
  std::lock_guard lock(mutex_);
  lent_ += bytes;
  while (over_budget()) move_out(std::prev(entries_.end()), outside);
}

void ChunkCache::find(std::span<const Key> keys, std::span<Chunk> found) {
  if (budget_ == 0) return;
  std::lock_guard lock(mutex_);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const auto place = index_.find(keys[i]); place != index_.end()) {
      entries_.splice(entries_.begin(), entries_, place->second);
      found[i] = place->second->chunk;
    }
  }
}

void ChunkCache::insert(Key key, Chunk chunk, uint64_t bytes) {
  if (bytes > budget()) return;
  Entries outside{{key, std::move(chunk), bytes}};  // freed after the lock is released
  std::lock_guard lock(mutex_);
  if (!index_.try_emplace(key, outside.begin()).second) return;
  entries_.splice(entries_.begin(), outside);
  bytes_ += bytes;
  while (over_budget()) move_out(std::prev(entries_.end()), outside);
}

void ChunkCache::forget(const std::unordered_set<uint64_t>& arrays) {
  Entries outside;
  std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; arrays.contains(entry->key.array)) move_out(entry, outside);
  }
}

bool ChunkCache::over_budget() const {
  const uint64_t overhead = entries_.size() * kEntryOverheadBytes;
  return bytes_ + overhead - std::min(overhead, kFreeOverheadBytes) > budget();
}

void ChunkCache::move_out(Entries::iterator entry, Entries& into) {
  bytes_ -= entry->bytes;
  index_.erase(entry->key);
  into.splice(into.end(), entries_, entry);
}

}  // namespace fastread
