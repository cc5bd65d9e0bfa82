// What makes a file the one whose layout was read. A plain value; any thread may check it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "os/handles.h"

namespace fastread {

struct FileVersion {
  std::string path;
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  int64_t mtime_ns;
  std::vector<std::pair<uint64_t, std::string>> samples;  // of its bytes, by offset

  bool matches(const os::FileStatus& now) const {
    return now.device == device && now.inode == inode && now.size == size &&
           now.mtime_ns == mtime_ns;
  }

  // These throw ReadError: unless a newly opened descriptor is of the same file; and unless that
  // file is unchanged, or merely cut short after `end`.
  void check_identity(const Descriptor& descriptor) const;
  void check_contents(const Descriptor& descriptor, uint64_t end) const;
};

}  // namespace fastread
