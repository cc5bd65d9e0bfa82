// Memory for values whose size is known only once a request is under way.
//
// Ownership: copies share it, unless it is the caller's output, which is borrowed.
// Threads: one at a time.
#pragma once

#include <memory>
#include <stdexcept>

#include "engine/buffer.h"
#include "store/process.h"

namespace fastread {

// Refuses what can't fit in memory, and so can't overflow either.
inline uint64_t bytes_for(uint64_t count, uint64_t width) {
  uint64_t bytes;
  if (__builtin_mul_overflow(count, width, &bytes) || bytes > memory_limit()) {
    throw std::bad_alloc();
  }
  return bytes;
}

struct SharedBytes {
  static constexpr uint64_t kRecycleFromBytes = 1 << 20;  // below it, malloc reuses memory itself

  static SharedBytes borrowing(std::span<std::byte> out) {
    return {{std::shared_ptr<void>(), out.data()}, out.size()};
  }

  // What is borrowed is kept, unless it is empty.
  std::byte* allocate(uint64_t count, uint64_t width = 1) {
    const uint64_t wanted = bytes_for(count, width);
    if (size) {
      if (size != wanted) throw std::invalid_argument("the output does not have the rows' size");
    } else if (wanted < kRecycleFromBytes) {
      *this = {std::make_shared_for_overwrite<std::byte[]>(wanted), wanted};
    } else {
      const auto buffer = std::make_shared<Buffer>(wanted);
      *this = {{buffer, buffer->data()}, wanted};
    }
    return data.get();
  }

  std::shared_ptr<std::byte[]> data;
  size_t size = 0;
};

}  // namespace fastread
