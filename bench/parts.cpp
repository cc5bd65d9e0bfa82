// The planner and the chunk cache with no file behind them, for suites/parts.py to time through
// ctypes. Each function takes a batch of indices and returns a count of what it did.
// Threads: one at a time.

#include <algorithm>

#include "cache/chunk_cache.h"
#include "engine/fetch.h"
#include "plan/planner.h"

using namespace fastread;

namespace {

constexpr int64_t kRows = 2'000'000;       // _ROWS in parts.py
constexpr int64_t kRowBytes = 16384;       // so long that few reads merge
constexpr uint64_t kCacheBytes = 1 << 30;  // 65,536 chunks of one row

Layout make_layout(int64_t chunk_rows, bool filtered) {
  const int64_t shape[] = {kRows, kRowBytes}, chunk[] = {chunk_rows, kRowBytes};
  const Grid grid(shape, chunk, 1);
  std::vector<StoredChunk> chunks;
  for (uint64_t number = 0; number < grid.chunk_count(); ++number) {
    chunks.push_back({number, number * grid.chunk_bytes(), kRowBytes, 0});
  }
  return Layout(grid, std::move(chunks), filtered);
}

// Counts the reads.
int64_t plan(const Layout& layout, std::span<const int64_t> rows) {
  Stack stack;
  stack.append(layout, 0);
  Planner planner(stack, Selection::rows(stack, rows, {}));
  size_t reads = 0;
  while (!planner.done()) {
    std::vector<Run> runs = planner.next_wave();
    reads += coalesce(std::span(runs), {kLocalGapBytes, kMaxBufferedBytes}).size();
  }
  // The engine sorts and merges the chunks that it has to read, too.
  std::vector<Extent> stored;
  stored.reserve(planner.chunks().size());
  for (const WantedChunk& wanted : planner.chunks()) {
    const StoredChunk& chunk = *layout.find(wanted.number);
    stored.push_back({chunk.offset, chunk.size});
  }
  return reads + coalesce(std::span(stored), {kLocalGapBytes, kMaxBufferedBytes}).size();
}

}  // namespace

// Counts the distinct rows.
extern "C" int64_t sort_rows(const int64_t* rows, size_t count) {
  std::vector<int64_t> sorted(rows, rows + count);
  std::ranges::sort(sorted);
  return std::unique(sorted.begin(), sorted.end()) - sorted.begin();
}

extern "C" int64_t plan_contiguous(const int64_t* rows, size_t count) {
  static const Layout layout = make_layout(kRows, false);
  return plan(layout, {rows, count});
}

extern "C" int64_t plan_filtered(const int64_t* rows, size_t count) {
  static const Layout layout = make_layout(1, true);
  return plan(layout, {rows, count});
}

// Looks the chunks up and inserts those that are missing, as a batch does. Counts the hits.
extern "C" int64_t use_cache(const int64_t* numbers, size_t count) {
  static ChunkCache cache(kCacheBytes);
  std::vector<ChunkCache::Key> keys;
  for (const uint64_t number : std::span(numbers, count)) keys.push_back({0, number});
  std::vector<ChunkCache::Chunk> found(count);
  cache.find(keys, found);
  for (size_t i = 0; i < count; ++i) {
    // Charged in full, but not allocated: the allocator is not what is timed.
    if (!found[i]) cache.insert(keys[i], std::make_shared<std::byte[]>(1), kRowBytes);
  }
  return count - std::ranges::count(found, nullptr);
}
