#include "engine/decode.h"

#include <new>

#include "store/process.h"

namespace fastread {
namespace {

// Larger chunks take long enough to decode that a fresh buffer hardly shows.
constexpr uint64_t kMaxScratchBytes = 8 << 20;

std::shared_ptr<std::byte[]> allocate(uint64_t bytes) {
  // A short row of an aligned chunk touches one cache line, not two.
  static constexpr std::align_val_t kLine{64};
  if (bytes > memory_limit()) throw std::bad_alloc();
  return {new (kLine) std::byte[bytes], [](std::byte* chunk) { operator delete[](chunk, kLine); }};
}

std::shared_ptr<std::byte[]> scratch(uint64_t bytes) {
  thread_local std::shared_ptr<std::byte[]> kept;
  thread_local uint64_t kept_bytes = 0;
  if (bytes > kMaxScratchBytes) return allocate(bytes);
  if (bytes > kept_bytes) {
    kept = allocate(bytes);
    kept_bytes = bytes;
  }
  return kept;
}

}  // namespace

void decode_and_place(const ArrayRequest& request, const MissingChunk& chunk,
                      const std::byte* stored) {
  const WantedChunk& wanted = request.planner().chunks()[chunk.wanted];
  const Part& part = request.dataset().part(wanted.member);
  const uint64_t bytes = part.layout.grid().chunk_bytes();
  Counters& counters = request.counters();

  const auto decode_into = [&](std::byte* into) {
    ++counters.cache_misses;
    const int64_t started = now_ns();
    try {
      part.pipeline.decode({stored, chunk.size}, chunk.skipped, {into, bytes});
    } catch (const DecodeError& cause) {
      ReadError error(cause.what(), part.blob->name(), chunk.offset);
      error.dataset = part.name;
      throw error;
    }
    counters.decode_ns += now_ns() - started;
    ++counters.chunks_decoded;
    return into;
  };

  // A batch ahead of this one may have decoded the chunk since this one was planned.
  ChunkCache& cache = request.runtime().cache;
  const ChunkCache::Key key{part.id, wanted.number};
  ChunkCache::Chunk held;
  cache.find({&key, 1}, {&held, 1});
  if (held) {
    ++counters.cache_hits;
  } else if (bytes <= cache.budget()) {
    auto fresh = allocate(bytes);
    decode_into(fresh.get());
    held = std::move(fresh);
    cache.insert(key, held, bytes);
  }

  std::byte* out = request.out();
  if (!out) return;
  const std::byte* decoded = held.get();
  request.planner().for_each_block(wanted, [&](const Block& block) {
    if (!decoded && block.bytes == bytes) {
      decoded = decode_into(out + block.target);
      return;
    }
    if (!decoded) {
      auto space = scratch(bytes);
      decoded = decode_into(space.get());
      held = std::move(space);
    }
    copy_block(block, decoded, out);
  });
}

}  // namespace fastread
