// Extents of blobs in, bytes out. Every read takes this way, and it knows nothing of arrays.
//
// It sorts and merges the extents, chooses the backend, bounds the buffers, counts, stops when the
// batch does, and remembers which blobs to verify. The end of a blob within an extent is an error.
//
// Ownership: it belongs to a request, and keeps the blobs until that finishes.
// Threads: the request's coroutine calls it, and awaits one stage at a time. Any thread may ask
// what is outstanding, and a stage's threads may look at blobs().
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "engine/blob_set.h"
#include "engine/task.h"
#include "plan/coalesce.h"
#include "plan/run.h"

namespace fastread {

class Request;
class Transfer;

struct Extent {
  // A whole blob is opened by the thread that reads it, and dropped after its callback. It comes
  // from Fetch::add(), is no File, and serves no other extent; `bytes` is a guess at its size.
  enum Kind : uint8_t { kRange, kWhole, kWholeIfPresent };

  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint32_t blob = 0;
  uint32_t tag = 0;  // the caller's own
  Kind kind = kRange;

  uint64_t end() const { return offset + bytes; }
};

struct Fetched {
  const Extent& extent;
  std::span<const std::byte> bytes;
  // Copy it to keep the bytes past the callback. Null if the blob was not present.
  const std::shared_ptr<std::byte[]>& buffer;
};

struct FetchOptions {
  bool verify_first = false;  // for bytes that will outlive the batch, as in a cache
  bool trivial_use = false;   // not worth a worker: it is called wherever the read ended
  bool preloading = false;    // never bypass the page cache
  bool unused = false;        // they are read only to be cached, so `use` may be left out
};

struct Outstanding {
  uint64_t reads = 0;
  std::string path;  // of the first

  void add(const Outstanding& more) {
    if (reads == 0) path = more.path;
    reads += more.reads;
  }
};

class Fetch {
 public:
  Fetch(Request& request, std::shared_ptr<const BlobSet> blobs)
      : request_(request), needed_end_(blobs->blob_count()), given_(std::move(blobs)) {}

  const BlobSet& blobs() const { return extended_ ? *extended_ : *given_; }
  // Numbers one more blob, for this request alone.
  uint32_t add(std::shared_ptr<const Blob> blob);

  // Puts each run in its place in `out`. If that is null, only brings them into the page cache.
  Task copy(std::vector<Run> runs, std::byte* out);

  // Calls `use`, which may throw, once for each extent: on the workers, side by side, as the bytes
  // arrive. The reads go in rounds, so that the batch's buffers stay within BatchState's bound.
  using Use = std::function<void(const Fetched&)>;
  Task read(std::vector<Extent> extents, Use use, FetchOptions options = {});

  // Has the blob verified up to `end` when all has been read, as the two above do. It is for bytes
  // that came another way, such as from a cache. Throws ReadError if the blob is shorter.
  void depend_on(uint32_t blob, uint64_t offset, uint64_t end) {
    if (end <= needed_end_[blob]) return;
    if (end > blobs().blob(blob).size()) throw blobs().blob(blob).cut_short(offset);
    needed_end_[blob] = end;
  }
  void depend_on(const Extent& extent) {
    if (extent.kind == Extent::kRange) depend_on(extent.blob, extent.offset, extent.end());
  }

  Outstanding outstanding() const;
  // What outstanding() says where no backend is at work.
  void expect(size_t reads, uint32_t blob);

 private:
  friend class Request;
  friend class Rounds;

  void watch(const std::shared_ptr<Transfer>& transfer);
  void drop(uint32_t blob);
  bool may_block_in_verify() const;
  Task verify();
  void close();

  Request& request_;
  std::vector<uint64_t> needed_end_;  // for each blob; 0 if it is untouched

  mutable std::mutex mutex_;  // held to change what is below, and by outstanding()
  std::shared_ptr<const BlobSet> given_;
  std::optional<BlobSet> extended_;
  std::vector<std::weak_ptr<const Transfer>> transfers_;
  size_t expected_reads_ = 0;
  uint32_t expected_blob_ = 0;
};

}  // namespace fastread
