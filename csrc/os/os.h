// All that the core needs beyond POSIX. linux/ implements it in full, and posix/ with portable
// calls, leaving out the hints for which there are none.
//
// Ownership: descriptors and memory are borrowed for the call. Threads: any.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace fastread::os {

struct FileStatus {
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  int64_t mtime_ns;
  uint32_t mode;
};

// Nothing on failure, with errno set.
std::optional<FileStatus> status_of(int descriptor);
std::optional<FileStatus> status_of(const char* path);

// kNetwork includes FUSE.
enum class Filesystem { kLocal, kMemory, kNetwork };
Filesystem filesystem_of(int descriptor);

// Whether a byte is in the page cache. A miss reads its page, and may wait for that.
enum class Residency { kAbsent, kUnknown, kResident };
Residency residency(int descriptor, uint64_t offset);

// The flag of open() for reads past the page cache, or 0.
extern const int kDirectFlag;

// Hints, whose failure is ignored. The addresses are those of pages.
void disable_readahead(int descriptor);
void prefault(const std::byte* mapped, size_t bytes);  // enters resident pages in the page tables
void prefer_huge_pages(std::byte* mapped, size_t bytes);
void hide_from_children(std::byte* mapped, size_t bytes);

// These are about the calling thread. A batch thread never preempts the one that wakes it.
void name_thread(const char* name);
void set_batch_scheduling(bool batch);
// How often it has waited for a page of a mapping to be read.
long major_faults();

}  // namespace fastread::os
