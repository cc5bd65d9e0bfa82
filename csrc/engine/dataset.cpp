#include "engine/dataset.h"

#include <stdexcept>

namespace fastread {

StoredArray::StoredArray(std::string array_name, std::shared_ptr<const ChunkIndex> chunk_index,
                         const std::vector<Codec>& codecs, std::string fill)
    : id(ChunkCache::new_array_id()),
      name(std::move(array_name)),
      index(std::move(chunk_index)),
      decoder(index->layout(), codecs, std::move(fill)) {}

Dataset::Dataset(std::vector<std::shared_ptr<StoredArray>> arrays) : arrays_(std::move(arrays)) {
  if (arrays_.empty()) throw std::invalid_argument("a dataset needs at least one array");
  for (const auto& array : arrays_) {
    const auto blob = array->index->blob();
    has_lazy_blobs_ = has_lazy_blobs_ || !blob;
    stack_.append(array->index->layout(), blob ? blobs_.add(blob) : 0);
  }
}

void Dataset::drop_from_cache(Engine& engine) const {
  std::unordered_set<uint64_t> ids;
  for (const auto& array : arrays_) ids.insert(array->id);
  engine.runtime()->cache.forget(ids);
}

std::string Dataset::name_for(const ReadError& error) const {
  const StoredArray* found = arrays_.size() == 1 ? arrays_[0].get() : nullptr;
  uint64_t nearest = 0;
  for (const auto& array : arrays_) {
    const auto blob = array->index->blob();
    if (!blob || blob->name() != error.path) continue;
    if (!found) found = array.get();
    for (const StoredChunk& chunk : array->index->layout().chunks()) {
      if (chunk.offset >= nearest && static_cast<int64_t>(chunk.offset) <= error.offset) {
        nearest = chunk.offset;
        found = array.get();
      }
    }
  }
  return found ? found->name : "";
}

}  // namespace fastread
