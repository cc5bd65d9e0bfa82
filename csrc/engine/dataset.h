// What an ArrayRequest reads from: stored arrays, stacked along the rows.
//
// Ownership: datasets share arrays, and arrays share blobs. Threads: any; all is immutable.
#pragma once

#include "decode/chunk_decoder.h"
#include "engine/chunk_index.h"
#include "engine/engine.h"

namespace fastread {

struct StoredArray {
  // Throws std::invalid_argument if the pieces don't fit together.
  StoredArray(std::string name, std::shared_ptr<const ChunkIndex> index,
              const std::vector<Codec>& codecs, std::string fill);

  const uint64_t id;  // never reused, so it can key the cache
  const std::string name;
  const std::shared_ptr<const ChunkIndex> index;
  const ChunkDecoder decoder;
};

class Dataset {
 public:
  // Throws std::invalid_argument unless there are arrays, and their rows are alike.
  explicit Dataset(std::vector<std::shared_ptr<StoredArray>> arrays);

  const Stack& stack() const { return stack_; }
  const StoredArray& array(size_t member) const { return *arrays_[member]; }
  const BlobSet& blobs() const { return blobs_; }
  // Whether some index finds its blobs only when it is asked, which may take long.
  bool has_lazy_blobs() const { return has_lazy_blobs_; }

  void drop_from_cache(Engine& engine) const;
  // The name of the array that an error is about. A slow search.
  std::string name_for(const ReadError& error) const;

 private:
  std::vector<std::shared_ptr<StoredArray>> arrays_;
  BlobSet blobs_;
  Stack stack_;
  bool has_lazy_blobs_ = false;
};

}  // namespace fastread
