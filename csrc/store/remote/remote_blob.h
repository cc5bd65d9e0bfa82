// A blob behind a network. Its bytes come by requests that take long and hold no thread.
//
// Ownership: it is made as a shared_ptr, and a request keeps it until `done` has been called.
// Threads: any.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "store/backend.h"
#include "store/remote/disk_copy.h"

namespace fastread {

// A request costs about as much CPU as 80 kB do. This gap is lower, since bytes may be paid for.
inline constexpr Profile kRemoteProfile{
    .gap_bytes = 32 << 10, .read_bytes = 4 << 20, .depth = 1024, .may_block = true};

// Up to `bytes`: fewer only where the blob ends.
struct ByteRange {
  static constexpr uint64_t kAll = UINT64_MAX;

  uint64_t offset = 0;
  uint64_t bytes = kAll;
};

struct Get {
  // Neither function may throw or block: the thread that calls them serves other requests too.
  ByteRange range;
  Traffic* traffic;
  std::function<bool()> cancelled;
  std::function<void(std::string bytes, std::exception_ptr error)> done;
};

struct RemoteObject {
  std::string name;  // holds no secret
  std::optional<uint64_t> size;
  std::string scope;    // tells objects of one name apart; it is only ever hashed
  std::string version;  // empty if nothing tells versions apart
  std::string cache_folder;
};

class RemoteBlob : public Blob, public std::enable_shared_from_this<RemoteBlob> {
 public:
  explicit RemoteBlob(RemoteObject object);
  ~RemoteBlob() override { delete disk_copy_.load(); }

  // Returns at once. Unless it throws, `done` is called once, with bytes of this version or an
  // error. The first reply opens a blob whose size was not given.
  virtual void get(Get request) const = 0;
  virtual BackendKind backend() const = 0;

  bool is_open() const { return size_ != kUnknownSize; }
  // Null while the size or the version is unknown: bytes that can't be told stale are not kept.
  const DiskCopy* disk_copy() const;

  const std::string& name() const final { return object_.name; }
  const Profile& profile() const final { return kRemoteProfile; }
  void open() const final;
  uint64_t size() const final { return size_; }
  void read(uint64_t offset, std::span<std::byte> into) const final;
  // Each reply was checked as it came.
  void verify(uint64_t) const final {}
  const RemoteBlob* as_remote() const final { return this; }

  ReadError replaced() const {
    return {"the object has changed since it was opened; open it again", name()};
  }

 protected:
  const RemoteObject& object() const { return object_; }
  // Learns the size, or says whether it is still the same.
  bool pin_size(uint64_t size) const;
  virtual std::string version() const { return object_.version; }

 private:
  static constexpr uint64_t kUnknownSize = UINT64_MAX;

  std::string wait_for(ByteRange range) const;

  const RemoteObject object_;
  const int64_t made_at_ns_ = wall_clock_ns();
  mutable std::atomic<uint64_t> size_;
  mutable std::atomic<const DiskCopy*> disk_copy_ = nullptr;
};

}  // namespace fastread
