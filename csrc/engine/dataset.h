// What the core reads from: arrays in files, stacked along the rows.
//
// Ownership: datasets share parts, and parts share files. A request in flight holds its dataset.
// Threads: any; all is immutable but the two records, which are safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codec/pipeline.h"
#include "engine/page_cache_policy.h"
#include "engine/residency.h"
#include "plan/layout.h"
#include "store/file.h"

namespace fastread {

// A filtered chunk is decoded whole, and the codecs count in 32 bits.
inline constexpr uint64_t kMaxFilteredChunkBytes = (uint64_t{1} << 31) - (1 << 20);

// One array in one file.
struct Part {
  // Throws std::invalid_argument if the pieces don't fit together.
  Part(std::shared_ptr<const Blob> blob, std::string name, std::span<const int64_t> shape,
       std::span<const int64_t> chunk, uint64_t item_size, std::span<const StoredChunk> chunks,
       std::vector<Filter> filters, std::string fill);

  const Layout layout;
  const uint64_t id;  // never reused, so it can key the cache
  const std::shared_ptr<const Blob> blob;
  const Pipeline pipeline;
  const std::string name;
  const std::string fill;  // whole items, repeated through unwritten chunks; empty for zeros
};

class Dataset {
 public:
  // Throws std::invalid_argument unless there are parts, and their rows are alike.
  explicit Dataset(std::vector<std::shared_ptr<Part>> parts);

  const Stack& stack() const { return stack_; }
  const Part& part(size_t member) const { return *parts_[member]; }
  const Blob& blob(uint32_t number) const { return *blobs_[number]; }
  size_t blob_count() const { return blobs_.size(); }
  // That of its slowest blob.
  const Profile& profile() const { return *profile_; }

  // Whether every blob is a File, which the four below need.
  bool all_files() const { return all_files_; }
  const File& file(uint32_t number) const { return static_cast<const File&>(blob(number)); }
  uint64_t file_bytes() const { return file_bytes_; }  // of all its files
  ResidencyRecord& residency() const { return residency_; }
  PageCachePolicy& page_cache_policy() const { return page_cache_policy_; }

  // The name of the array that an error is about. A slow search.
  std::string name_for(const ReadError& error) const;

 private:
  std::vector<std::shared_ptr<Part>> parts_;
  std::vector<const Blob*> blobs_;
  Stack stack_;
  uint64_t file_bytes_ = 0;
  const Profile* profile_ = &kLocalProfile;
  bool all_files_ = true;
  mutable ResidencyRecord residency_;
  mutable PageCachePolicy page_cache_policy_;
};

}  // namespace fastread
