// The blobs that a source reads, by number, and how reading them has gone.
//
// Ownership: it shares its blobs, and a copy shares its records.
// Threads: any, once it is built; the records are safe to update.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/page_cache_policy.h"
#include "engine/residency.h"
#include "store/file.h"

namespace fastread {

class BlobSet {
 public:
  // Returns its number, which is the same each time, so that reads of one blob can merge.
  uint32_t add(std::shared_ptr<const Blob> blob) {
    const auto [entry, is_new] = numbers_.try_emplace(blob.get(), blobs_.size());
    if (!is_new) return entry->second;
    if (blob->as_file()) file_bytes_ += blob->size();
    all_files_ = all_files_ && blob->as_file();
    remote_count_ += blob->as_remote() != nullptr;
    if (blob->as_remote() || blob->profile().gap_bytes > profile_.gap_bytes) {
      profile_ = blob->profile();
    }
    blobs_.push_back(std::move(blob));
    return entry->second;
  }
  // Its number is not used again.
  std::shared_ptr<const Blob> remove(uint32_t number) {
    numbers_.erase(blobs_[number].get());
    return std::move(blobs_[number]);
  }

  const Blob& blob(uint32_t number) const { return *blobs_[number]; }
  size_t blob_count() const { return blobs_.size(); }
  // That of its slowest blob.
  const Profile& profile() const { return profile_; }

  bool any_remote() const { return remote_count_ > 0; }
  bool all_remote() const { return remote_count_ == blobs_.size(); }

  // Whether the user's thread should leave a batch to others. The disk cache is mapped only where
  // it is local, and requests are never waited for, so after a batch from its mappings none blocks.
  bool may_block() const { return profile_.may_block && !(all_remote() && *served_all_); }
  void note_disk_cache_served_all(bool all) const { *served_all_ = all; }

  // Whether every blob is a File, which the four below need.
  bool all_files() const { return all_files_; }
  const File& file(uint32_t number) const { return static_cast<const File&>(blob(number)); }
  uint64_t file_bytes() const { return file_bytes_; }  // of all its files
  ResidencyRecord& residency() const { return *residency_; }
  PageCachePolicy& page_cache_policy() const { return *page_cache_policy_; }

 private:
  std::vector<std::shared_ptr<const Blob>> blobs_;
  std::unordered_map<const Blob*, uint32_t> numbers_;
  Profile profile_ = kLocalProfile;
  size_t remote_count_ = 0;
  bool all_files_ = true;
  uint64_t file_bytes_ = 0;
  std::shared_ptr<std::atomic<bool>> served_all_ = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<ResidencyRecord> residency_ = std::make_shared<ResidencyRecord>();
  std::shared_ptr<PageCachePolicy> page_cache_policy_ = std::make_shared<PageCachePolicy>();
};

}  // namespace fastread
