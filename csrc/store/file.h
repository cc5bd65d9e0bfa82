// One version of a file: the one whose layout was read.
//
// Ownership: a File owns its mapping, and descriptors that it reopens if they were evicted.
// Threads: any. All methods that fail throw ReadError.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "store/change_watch.h"
#include "store/descriptors.h"
#include "store/errors.h"

namespace fastread {

inline constexpr uint64_t kSmallestPageBytes = 4096;

// As FileVersion in layout.py.
struct FileVersion {
  std::string path;
  uint64_t device;
  uint64_t inode;
  uint64_t size;
  int64_t mtime_ns;
  std::vector<std::pair<uint64_t, std::string>> landmarks;  // its header and samples, by offset
};

// Some filesystems, such as Docker's overlay, can't say.
enum class Residency { kAbsent, kUnknown, kResident };

class File {
 public:
  explicit File(FileVersion version);
  ~File();

  const std::string& path() const { return version_.path; }
  uint64_t size() const { return version_.size; }
  // On a network or FUSE filesystem, where a read may take long or never end.
  bool remote() const { return remote_; }

  std::shared_ptr<const Descriptor> descriptor() const;

  // For reads past the page cache, whose offsets and lengths are multiples of direct_block(). That
  // is a guess until the kernel has accepted it, and 0 once it has refused every guess.
  std::shared_ptr<const Descriptor> direct_descriptor() const;
  uint32_t direct_block() const { return direct_block_; }
  void note_direct_refusal(uint32_t block) const;

  // Fills `into` with blocking reads.
  void read(uint64_t offset, std::span<std::byte> into) const;

  // Whether the byte is in the page cache. A miss starts the read of its page.
  Residency residency(uint64_t offset) const;

  // The whole file, mapped on first use. Touch it only inside guarded(). Null if the mappings are
  // past their cap; with `required`, the cap is ignored and a failure throws.
  const std::byte* mapping(bool required) const {
    const std::byte* mapped = mapping_.load(std::memory_order_acquire);
    return mapped ? mapped : map(required);
  }

  // Enters resident bytes in the page tables, if the file can be mapped, to spare later faults.
  void prefault(uint64_t offset, uint64_t bytes) const noexcept;

  // Throws unless the file is still this version, at least up to `end`. Called after reading, it
  // vouches for what was read: a write changes the time before it changes any byte.
  // If the file is mapped and unchanged, `watch` is given the job of noticing later changes.
  void verify(uint64_t end, ChangeWatch* watch = nullptr) const;

  // Whether verify() can be skipped, given a watch that was quiet after the reads. Call
  // install_fault_guard() first.
  bool vouched_for(uint64_t end, const ChangeWatch& watch) const;

  // The error for wanted bytes at `offset` that the file does not have.
  ReadError cut_short(uint64_t offset) const;

 private:
  std::shared_ptr<const Descriptor> descriptor_in(DescriptorSlot& slot, int flags) const;
  const std::byte* map(bool required) const;
  bool is_unchanged(const struct stat& status) const;
  void check_identity(const struct stat& status) const;

  mutable std::atomic<const std::byte*> mapping_ = nullptr;
  mutable std::atomic<uint64_t> watched_by_ = 0;
  mutable DescriptorSlot slot_, direct_slot_;
  mutable std::atomic<uint32_t> direct_block_ = 512;
  bool remote_ = false;
  bool in_memory_ = false;
  bool watchable_ = false;
  FileVersion version_;
};

// Reads until `into` is full or the file ends, and returns how much that was.
size_t read_fully(const Descriptor& descriptor, const std::string& path, uint64_t offset,
                  std::span<std::byte> into);

}  // namespace fastread
