// Tells, in one system call, that none of many files has been written to. A stat of each of 200
// shards takes twice as long as copying their rows does.
//
// It is an inotify instance whose events are never read: the first one spoils it for good, and a
// new watch takes over. So a forked child can share it.
// Ownership: a user may have few instances, so the process has one, which lives while it is held.
// Threads: any.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "store/descriptors.h"

namespace fastread {

class ChangeWatch {
 public:
  // The process's watch, if it has seen no change, or else a new one. It is left in `holder` too,
  // which process_mutex() guards. Null where inotify is refused.
  static std::shared_ptr<ChangeWatch> quiet(std::shared_ptr<ChangeWatch>& holder);

  ChangeWatch();

  // Never 0, and never reused.
  uint64_t id() const { return id_; }
  bool full() const;
  // Says whether the file is watched from now on.
  bool add(const Descriptor& file);

 private:
  bool has_seen_nothing() const;

  const Descriptor instance_;
  const uint64_t id_;
  std::atomic<size_t> attempts_ = 0;
};

}  // namespace fastread
