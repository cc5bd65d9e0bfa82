// Runs: the bytes of a file that go to the output as they are, and the copy that places them.
//
// Plain values and pure functions; any thread may use them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "plan/grid.h"

namespace fastread {

// Longer runs are split, so that threads can share them and Ctrl-C never waits long.
inline constexpr uint32_t kMaxRunBytes = 1 << 20;
// A read that can't go straight to the output needs a buffer; this size stays in the L2 cache.
inline constexpr uint32_t kMaxBufferedBytes = 256 << 10;
// A hole under a page saves the device nothing, and costs less to copy than another request does.
inline constexpr uint32_t kLocalGapBytes = 4096;

// `count` pieces of `bytes` each. Nearly always there is one; more serve selections such as one
// channel of an image, whose pieces are too small and too many to list.
struct Run {
  uint64_t offset;  // in the file
  uint64_t target;  // in the output
  uint32_t blob;
  uint32_t bytes;
  uint32_t count = 1;
  uint32_t source_stride = 0;
  uint64_t target_stride = 0;

  uint64_t end() const { return offset + uint64_t{count - 1} * source_stride + bytes; }
  bool operator==(const Run&) const = default;
};

// Appends the runs of one piece of any length.
inline void add_runs(std::vector<Run>& runs, uint32_t blob, uint64_t offset, uint64_t target,
                     uint64_t bytes) {
  for (uint64_t done = 0; done < bytes; done += kMaxRunBytes) {
    Run& run = runs.emplace_back();  // set in place: copying a temporary stalls on its stores
    run.offset = offset + done;
    run.target = target + done;
    run.blob = blob;
    run.bytes = std::min<uint64_t>(kMaxRunBytes, bytes - done);
  }
}

// Copies `loop.count` pieces of `bytes` each.
inline void copy_strided(const std::byte* from, std::byte* to, size_t bytes, Block::Loop loop) {
  // With its size a constant, a small memcpy is one instruction.
  const auto copy = [&](auto size) {
    for (uint64_t i = 0; i < loop.count; ++i) {
      std::memcpy(to + i * loop.target_stride, from + i * loop.source_stride, size);
    }
  };
  switch (bytes) {
    case 1:
      return copy(std::integral_constant<size_t, 1>{});
    case 2:
      return copy(std::integral_constant<size_t, 2>{});
    case 4:
      return copy(std::integral_constant<size_t, 4>{});
    case 8:
      return copy(std::integral_constant<size_t, 8>{});
    default:
      return copy(bytes);
  }
}

// `from` is the run's first byte.
inline void copy_run(const Run& run, const std::byte* from, std::byte* out) {
  if (run.count == 1) {
    std::memcpy(out + run.target, from, run.bytes);
  } else {
    copy_strided(from, out + run.target, run.bytes,
                 {run.count, run.source_stride, run.target_stride});
  }
}

inline void copy_block(const Block& block, const std::byte* chunk, std::byte* out) {
  if (block.depth == 0) {
    std::memcpy(out + block.target, chunk + block.source, block.bytes);
    return;
  }
  block.for_each(1, [&](uint64_t source, uint64_t target) {
    copy_strided(chunk + source, out + target, block.bytes, block.loops[0]);
  });
}

}  // namespace fastread
