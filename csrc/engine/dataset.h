// What the core reads from: arrays in files, stacked along the rows.
//
// Ownership: datasets share parts, and parts share files. A request in flight holds its dataset.
// Threads: any; all is immutable but the two records and the watch, which are safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codec/pipeline.h"
#include "engine/residency.h"
#include "engine/turnover.h"
#include "plan/layout.h"
#include "store/file.h"

namespace fastread {

// A filtered chunk is decoded whole, and the codecs count in 32 bits.
inline constexpr uint64_t kMaxFilteredChunkBytes = (uint64_t{1} << 31) - (1 << 20);

// One array in one file.
struct Part {
  // Throws std::invalid_argument if the pieces don't fit together.
  Part(std::shared_ptr<const File> file, std::string name, std::span<const int64_t> shape,
       std::span<const int64_t> chunk, uint64_t item_size, std::span<const StoredChunk> chunks,
       std::vector<Filter> filters, std::string fill);

  const Layout layout;
  const uint64_t id;  // never reused, so it can key the cache
  const std::shared_ptr<const File> file;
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
  const File& file(uint32_t number) const { return *files_[number]; }
  size_t file_count() const { return files_.size(); }
  uint64_t file_bytes() const { return file_bytes_; }  // of all its files
  bool remote() const { return remote_; }
  ResidencyRecord& residency() const { return residency_; }
  Turnover& turnover() const { return turnover_; }

  std::shared_ptr<ChangeWatch> quiet_watch() const { return ChangeWatch::quiet(watch_); }

  // The name of the array that an error is about. A slow search.
  std::string name_for(const ReadError& error) const;

 private:
  std::vector<std::shared_ptr<Part>> parts_;
  std::vector<const File*> files_;
  Stack stack_;
  uint64_t file_bytes_ = 0;
  bool remote_ = false;
  mutable ResidencyRecord residency_;
  mutable Turnover turnover_;
  mutable std::shared_ptr<ChangeWatch> watch_;
};

}  // namespace fastread
