// Memory for large batches. Once the user lets go of one it is kept for the next, which spares that
// one its page faults: about 30% of the time of a warm batch of large rows.
//
// Ownership: a Buffer owns its memory; the few spares belong to the process. Threads: any.
#pragma once

#include <cstddef>
#include <span>

namespace fastread {

class Buffer {
 public:
  // The contents are unspecified. Throws std::bad_alloc.
  explicit Buffer(size_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return memory_.data(); }

  static void release_spares();

 private:
  std::span<std::byte> memory_;
};

}  // namespace fastread
