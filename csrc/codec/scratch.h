// Uninitialised working memory, borrowed from the calling thread's spare buffers.
//
// Ownership: a Scratch owns its bytes, and hands them back to the thread when it is destroyed.
// Threads: create, use and destroy it on one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace fastread::codec {

// The largest buffer that a thread keeps between chunks. It covers the usual chunks, of a few MiB,
// whose page faults would otherwise cost as much as a fast codec.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr size_t kMaxKeptBytes = 0;  // A roomy old buffer would hide overruns from the sanitizer.
#else
constexpr size_t kMaxKeptBytes = size_t{16} << 20;
#endif

class Scratch {
 public:
  struct Buffer {
    std::unique_ptr<std::byte[]> bytes;
    size_t capacity = 0;
  };

  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Returns `size` bytes, and invalidates those returned before.
  std::span<std::byte> get(size_t size);

 private:
  Buffer buffer_;
};

}  // namespace fastread::codec
