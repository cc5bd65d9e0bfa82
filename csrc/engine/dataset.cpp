#include "engine/dataset.h"

#include <stdexcept>
#include <unordered_map>

namespace fastread {
namespace {

constinit std::atomic<uint64_t> next_part_id = 0;

}  // namespace

Part::Part(std::shared_ptr<const Blob> in_blob, std::string array_name,
           std::span<const int64_t> shape, std::span<const int64_t> chunk, uint64_t item_size,
           std::span<const StoredChunk> chunks, std::vector<Filter> filters, std::string fill_value)
    : layout(Grid(shape, chunk, item_size), {chunks.begin(), chunks.end()}, !filters.empty()),
      id(next_part_id++),
      blob(std::move(in_blob)),
      pipeline(std::move(filters)),
      name(std::move(array_name)),
      fill(fill_value.find_first_not_of('\0') == std::string::npos ? "" : std::move(fill_value)) {
  if (layout.filtered() && layout.grid().chunk_bytes() > kMaxFilteredChunkBytes) {
    throw std::invalid_argument("its filtered chunks are too large to decode");
  }
  if (!fill.empty() && (item_size == 0 || fill.size() % item_size != 0)) {
    throw std::invalid_argument("its fill value is not a whole number of items");
  }
}

Dataset::Dataset(std::vector<std::shared_ptr<Part>> parts) : parts_(std::move(parts)) {
  if (parts_.empty()) throw std::invalid_argument("a dataset needs at least one array");
  std::unordered_map<const Blob*, uint32_t> numbers;
  for (const auto& part : parts_) {
    const auto [entry, is_new] = numbers.try_emplace(part->blob.get(), blobs_.size());
    if (is_new) {
      blobs_.push_back(part->blob.get());
      if (part->blob->as_file()) file_bytes_ += part->blob->size();
    }
    all_files_ = all_files_ && part->blob->as_file();
    if (part->blob->profile().gap_bytes > profile_->gap_bytes) profile_ = &part->blob->profile();
    stack_.append(part->layout, entry->second);
  }
}

std::string Dataset::name_for(const ReadError& error) const {
  const Part* found = nullptr;
  uint64_t nearest = 0;
  for (const auto& part : parts_) {
    if (part->blob->name() != error.path) continue;
    if (!found) found = part.get();
    for (const StoredChunk& chunk : part->layout.chunks()) {
      if (chunk.offset >= nearest && static_cast<int64_t>(chunk.offset) <= error.offset) {
        nearest = chunk.offset;
        found = part.get();
      }
    }
  }
  return found ? found->name : "";
}

}  // namespace fastread
