// Decoded chunks, least recently used out, charged by bytes. They are on the ordinary heap: huge
// pages gained 10% on cached batches, which does not pay for an allocator of our own.
//
// Ownership: chunks are shared. One that is evicted while a batch copies from it lives until that
// copy ends, so eviction never waits, and a batch may touch more than the budget.
// Threads: any. The lock is held only for bookkeeping, never for a copy or a free.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <unordered_set>

namespace fastread {

class ChunkCache {
 public:
  using Chunk = std::shared_ptr<const std::byte[]>;

  // `array` is unique to each opening of an array, so a rewritten file never meets stale chunks.
  struct Key {
    uint64_t array;
    uint64_t number;
    bool operator==(const Key&) const = default;
  };

  static uint64_t new_array_id();

  explicit ChunkCache(uint64_t budget_bytes) : budget_(budget_bytes) {}

  // Less what is lent.
  uint64_t budget() const { return budget_ - std::min(lent_.load(), budget_); }
  uint64_t bytes() const;

  // Evicts chunks to make room for memory that is held elsewhere.
  void lend(uint64_t bytes);
  // Takes no lock, so a forked child may call it on its parent's cache.
  void take_back(uint64_t bytes) { lent_ -= bytes; }

  // Sets each of `found` to its key's chunk, if that is cached, and marks the chunk as used.
  void find(std::span<const Key> keys, std::span<Chunk> found);
  Chunk find(Key key) {
    Chunk found;
    find({&key, 1}, {&found, 1});
    return found;
  }
  // Does nothing if the chunk is cached already or larger than the budget.
  void insert(Key key, Chunk chunk, uint64_t bytes);
  void forget(const std::unordered_set<uint64_t>& arrays);

 private:
  struct Entry {
    Key key;
    Chunk chunk;
    uint64_t bytes;
  };
  struct Hash {
    size_t operator()(Key key) const noexcept { return key.array * 0x9e3779b1 + key.number; }
  };
  using Entries = std::list<Entry>;

  bool over_budget() const;
  void move_out(Entries::iterator entry, Entries& into);

  const uint64_t budget_;
  std::atomic<uint64_t> lent_ = 0;
  mutable std::mutex mutex_;  // guards everything below
  uint64_t bytes_ = 0;
  Entries entries_;  // most recently used first
  std::unordered_map<Key, Entries::iterator, Hash> index_;
};

}  // namespace fastread
