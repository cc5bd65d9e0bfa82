// What the disk cache changes in the planning of one stage of a Fetch. Where no blob is remote,
// nothing.
//
// Ownership: it borrows the request. Threads: the request's coroutine.
#pragma once

#include "engine/request.h"
#include "store/remote/disk_copy.h"

namespace fastread {

class DiskCacheReads {
 public:
  explicit DiskCacheReads(Request& request)
      : request_(request),
        blobs_(request.fetch().blobs()),
        budget_(blobs_.any_remote() ? request.runtime().disk_cache_bytes : 0) {}

  // These serve the small pieces whose copies are in the page cache, on the workers and with no
  // system call, and remove them from the list.
  Task copy_resident(std::vector<Run>& runs, std::byte* out);
  Task use_resident(std::vector<Extent>& extents, const Fetch::Use& use);

  // For preloading: removes the remote pieces that the cache has already, or has no room for.
  template <class Piece>
  void leave_out_unkept(std::vector<Piece>& pieces) const;

  // As fastread::coalesce(), but a cached piece merges across no hole that would need a request.
  template <class Piece>
  std::vector<MergedRead> coalesce(std::vector<Piece>& pieces, MergeLimits limits) const;

 private:
  const DiskCopy* copy_of(uint32_t blob) const;
  template <class Piece, class Serve>
  Task serve_resident(std::vector<Piece>& pieces, Serve& serve);

  Request& request_;
  const BlobSet& blobs_;
  const uint64_t budget_;
};

}  // namespace fastread
