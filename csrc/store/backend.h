// The one seam between planning and I/O: a set of reads, which any backend can make. Starting one
// returns at once, and if that throws, nothing has been claimed.
//
// Ownership: a backend holds the set until each read that it claimed has ended. The set owns the
// buffers, or knows who does, and keeps them and the blobs until then.
// Threads: any may start a backend. The set's methods are called from the backend's own;
// end() never from one that other reads are waiting for, so it may copy, decode and verify.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>

#include "store/blob.h"
#include "store/work.h"

namespace fastread {

enum class BackendKind { kUring, kDirect, kPread, kMmap, kHttp, kCallback, kDiskCache };
inline constexpr size_t kBackendKinds = 7;

// What the users of a remote store pay for.
struct Traffic {
  std::atomic<uint64_t> requests = 0;  // the two below included
  std::atomic<uint64_t> retries = 0;
  std::atomic<uint64_t> hedges = 0;
  std::atomic<uint64_t> bytes_fetched = 0;
};

struct Read {
  const Blob* blob;
  uint64_t offset;
  std::span<std::byte> into;
  bool whole = false;  // all of a remote blob; `into` is empty, for ReadSet::make_room() gives it
};

class ReadSet : public Work {
 public:
  using Work::Work;

  // The read that a claimed item stands for. It may allocate, and so throw. Where the blob
  // is no File it is called on a thread that may block, so it may open() the blob for its size.
  virtual Read begin(size_t item) = 0;
  // Where a whole blob should land, once its size is known. It may throw likewise.
  virtual std::span<std::byte> make_room(size_t item, uint64_t bytes) = 0;
  // Called for each claimed item, and sees to settling it. A backend continues short reads, so
  // without an error `into` is full; the end of the blob is an error.
  virtual void end(size_t item, BackendKind used, std::exception_ptr error) noexcept = 0;

  // The tag for ThreadPool::replace_threads_of.
  virtual const void* owner() const = 0;
  virtual Traffic& traffic() const = 0;
  // Of all the reads.
  virtual uint64_t bytes() const = 0;
  // How many reads are worth having in flight, at most.
  virtual size_t width() const = 0;
};

}  // namespace fastread
