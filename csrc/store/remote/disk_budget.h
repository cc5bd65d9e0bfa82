// The room that the disk cache's files take, which all processes on the machine count together.
//
// A file is charged its full length when it is made, though it fills later. The total is kept in
// one file of the folder, under a lock that the system drops with a killed process. It is written
// before the file is made, so a kill leaves it too high, and the next count corrects it.
//
// Epochs read everything once, so evicting the least recently used file would evict the one that is
// needed next. A blob therefore evicts only files that nobody has used since it was opened: a new
// dataset displaces an old one, and one that is too large keeps the part that came first.
//
// Threads: any that may wait for the disk.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace fastread {

// As a budget: a tenth of the disk that is free or the cache's.
inline constexpr uint64_t kTenthOfDisk = UINT64_MAX;

inline constexpr char kSegmentSuffix[] = ".segment";

// The clock of files' times.
inline int64_t wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct NewSegment {
  std::string path;
  uint64_t bytes;
  std::string label;     // its first bytes
  int64_t opened_at_ns;  // when its blob was
};

// Whether the disk that this file is on can take `bytes` more, and still leave others some room.
bool disk_has_room(int descriptor, uint64_t bytes);

// Makes the file, and its folder, unless it is there. False if the budget or the disk has no room.
bool make_segment(const NewSegment& segment, uint64_t budget);

}  // namespace fastread
