// Copies straight from the files' mappings, in the order asked: for resident data, sorting would
// cost more than the copy.
//
// It gives up if it meets a fault or (unless mmap is forced) too many pages that are not resident.
// Ownership: it borrows the request and the output. Threads: those of one Request::share().
#pragma once

#include "engine/request.h"
#include "plan/planner.h"

namespace fastread {

class MappedCopy {
 public:
  // `bytes` is the total of all slices.
  MappedCopy(Request& request, std::byte* out, uint64_t bytes);

  // The runs' files must be mapped already.
  void copy_runs(std::span<const Run> all, size_t first, size_t end);
  // For a planner that says rows_are_runs(). Each thread plans what it copies, which takes a third
  // off a batch of small rows.
  void copy_rows(const Planner& planner, size_t first, size_t end);

  // After the last slice: records a success, and says whether all was copied.
  bool conclude(uint64_t copies);

 private:
  class FaultWatch;
  struct Needed {
    uint32_t blob;
    uint64_t end;
  };

  void copy_each(size_t count, uint64_t bytes, size_t max_step, FaultWatch& watch, auto copy);
  bool locate(const Planner& planner, size_t first, std::span<const std::byte*> sources,
              std::vector<Needed>& needed) const;
  bool streaming() const;

  Request& request_;
  const BlobSet& blobs_;
  std::byte* const out_;
  const uint64_t bytes_;
  const int64_t started_ns_ = now_ns();
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;  // for Fetch::depend_on()
};

}  // namespace fastread
