// Ways to copy faster than memcpy alone does. Any thread may call these.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace fastread {

inline constexpr size_t kCacheLineBytes = 64;

// Starts to load a copy's source. A long one needs only its first lines, which also load the page's
// address; the processor streams the rest by itself.
inline void prefetch(const std::byte* from, size_t bytes) {
  constexpr size_t kShortCopyBytes = 1024;
  const std::byte* last = from + (bytes <= kShortCopyBytes ? bytes - 1 : kCacheLineBytes);
  for (; from < last; from += kCacheLineBytes) __builtin_prefetch(from);
  __builtin_prefetch(last);
}

// Loads all of the next piece while this one is checksummed. Into the L2 cache, that took a quarter
// off a batch of 5 kB rows; into the L1 cache, nothing.
inline void prefetch_into_l2(std::span<const std::byte> bytes) {
  constexpr int kForReading = 0, kIntoL2 = 2;
  for (size_t at = 0; at < bytes.size(); at += kCacheLineBytes) {
    __builtin_prefetch(&bytes[at], kForReading, kIntoL2);
  }
}

// How many copies of this size ahead to prefetch, to hide a miss in the TLB and one in the cache.
inline size_t prefetch_distance(size_t bytes) { return bytes <= 128 ? 32 : 8; }

// Bypasses the processor's cache, and so need not load the lines that it overwrites. It made a
// 100 MB batch a third faster, and one under a megabyte 16% slower.
inline void copy_streaming(const std::byte* from, std::byte* to, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__
  constexpr size_t kAheadBytes = 1024;
  if (bytes >= 2 * kAheadBytes) {
    done = -reinterpret_cast<uintptr_t>(to) % kCacheLineBytes;
    std::memcpy(to, from, done);
    for (; done + kCacheLineBytes <= bytes; done += kCacheLineBytes) {
      __builtin_prefetch(from + done + kAheadBytes);
      const auto* source = reinterpret_cast<const __m128i*>(from + done);
      auto* target = reinterpret_cast<__m128i*>(to + done);
      for (int i = 0; i < 4; ++i) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

// Must come between a thread's streaming copies and its telling others that they are done.
inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

// Holds each copy back while its source is prefetched, so that many cache misses overlap.
class DelayedCopies {
 public:
  ~DelayedCopies() {
    for (const Copy& copy : queue_) perform(copy);
  }

  void add(const std::byte* from, std::byte* to, size_t bytes) {
    prefetch(from, bytes);
    perform(std::exchange(queue_[next_++ % queue_.size()], {from, to, bytes}));
  }

 private:
  struct Copy {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };
  static void perform(const Copy& copy) {
    if (copy.bytes > 0) std::memcpy(copy.to, copy.from, copy.bytes);
  }

  std::array<Copy, 32> queue_{};
  size_t next_ = 0;
};

}  // namespace fastread
