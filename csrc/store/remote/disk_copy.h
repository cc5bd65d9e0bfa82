// The disk cache's part of one version of one remote blob.
//
// The blob is cut into segments, each a sparse file: a label, a checksum for each block, and the
// blocks. A block is there if its checksum is right. That covers its blob, version and place, and
// is checked at every read, so processes need no locks to share a file, and neither a kill nor
// damage can do more than lose blocks. A failure of the disk is never an error, only a miss.
//
// Ownership: it owns descriptors, which may be evicted, and mappings. Threads: any.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "store/remote/disk_budget.h"

namespace fastread {

class DiskCopy {
  struct Segment;

 public:
  // Requests are widened to whole blocks, which adds a block to each on average.
  static constexpr uint64_t kBlockBytes = 1024;

  // `name` is written in the files; `identity` is not. Touches no file.
  DiskCopy(const std::string& folder, const std::string& name, const std::string& identity,
           uint64_t size, int64_t opened_at_ns);

  // Where a range starts.
  struct Prefetched {
    std::shared_ptr<Segment> segment;   // null if there is none, or it can't be mapped
    std::span<const std::byte> blocks;  // unchecked, and reading them may fault
  };
  // Starts to load the checksums and the pages' addresses, so that many ranges' misses overlap.
  Prefetched prefetch(uint64_t offset, uint64_t bytes) const;

  // Whether all the bytes were stored. Only reading them shows that they are sound.
  bool holds(uint64_t offset, uint64_t bytes) const;
  // These return false on a miss, and may have written to `into`.
  bool read(uint64_t offset, std::span<std::byte> into) const;
  // With no system call, but each page that is not resident is waited for in turn. Also false if
  // the files can't be mapped. It needs install_fault_guard(), and what prefetch() gave.
  bool copy_from_mapping(uint64_t offset, std::span<std::byte> into, const Prefetched& start) const;

  // Makes the files for these bytes, and says whether there was room.
  bool reserve(uint64_t offset, uint64_t bytes, uint64_t budget) const;
  // `bytes` are whole blocks, or end with the blob. Keeps those for which there is room.
  void store(uint64_t offset, std::span<const std::byte> bytes, uint64_t budget) const;

 private:
  struct Portion;

  // Calls `visit` for the range's share of each segment, cut to `longest`, while it returns true.
  template <class Visit>
  bool for_each_portion(uint64_t offset, uint64_t bytes, uint64_t longest, Visit visit) const;
  std::string path_of(uint64_t number) const;
  // Null if there is no such file.
  std::shared_ptr<Segment> find(uint64_t number) const;
  std::shared_ptr<Segment> find_mapped(const Portion& portion) const;
  std::shared_ptr<Segment> find_or_make(const Portion& portion, uint64_t budget) const;
  void forget(uint64_t number) const;
  void compute_checksums(uint64_t offset, std::span<const std::byte> blocks,
                         std::span<uint32_t> checksums) const;
  bool are_sound(const Portion& portion, const uint32_t* stored, const std::byte* blocks) const;

  const std::string label_;
  const uint64_t size_;
  const uint64_t segment_bytes_;
  const int64_t opened_at_ns_;
  std::string path_prefix_;
  uint32_t seed_;
  // Guarded by process_mutex().
  mutable std::unordered_map<uint64_t, std::shared_ptr<Segment>> segments_;
};

}  // namespace fastread
