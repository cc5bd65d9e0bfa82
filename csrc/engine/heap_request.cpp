#include "engine/heap_request.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>

namespace fastread {
namespace {

// Each object follows its header, and is padded to 8 bytes. Number 0 is the free space.
struct ObjectHeader {
  uint16_t number, references;
  uint32_t reserved;
  uint64_t bytes;
};

struct CollectionStart {
  static constexpr std::string_view kSignature{"GCOL\1", 5};  // with the version

  char signature[8];
  uint64_t bytes;
  ObjectHeader first;
};

}  // namespace

HeapRequest::HeapRequest(std::shared_ptr<const Blob> blob, std::string name,
                         std::span<const HeapObject> objects, std::span<std::byte> out)
    : name_(std::move(name)), out_(out.data()) {
  fetch().add(std::move(blob));
  for (const HeapObject& object : objects) {
    if (object.bytes > out.size() || object.target > out.size() - object.bytes) {
      throw std::invalid_argument("an object does not fit in the output");
    }
    if (object.bytes) collections_[object.collection].push_back(object);
  }
}

// A large object starts a collection, and is read in place. Any other has to be searched for.
Task HeapRequest::read() {
  const uint64_t blob_bytes = fetch().blobs().blob(0).size();
  std::vector<CollectionStart> starts(collections_.size());
  std::vector<Run> runs;
  for (const auto& [offset, objects] : collections_) {
    if (offset >= blob_bytes) throw damage("an item refers to beyond the end of the file", offset);
    runs.push_back({offset, runs.size() * sizeof(CollectionStart), 0, sizeof(CollectionStart)});
  }
  co_await fetch().copy(std::exchange(runs, {}), reinterpret_cast<std::byte*>(starts.data()));

  std::vector<const Collections::value_type*> searched;
  std::vector<Extent> extents;
  auto start = starts.begin();
  for (const auto& wanted : collections_) {
    const auto& [offset, objects] = wanted;
    const auto [signature, bytes, first] = *start++;
    if (!std::string_view(signature, sizeof signature).starts_with(CollectionStart::kSignature) ||
        bytes < sizeof(CollectionStart) || bytes > blob_bytes - offset) {
      throw damage("an item refers to no sound collection of the global heap", offset);
    }
    bool are_first = first.number && first.bytes <= bytes - sizeof(CollectionStart);
    for (const HeapObject& each : objects) {
      counters().bytes_requested += each.bytes;
      are_first = are_first && each.number == first.number && each.bytes == first.bytes;
    }
    if (!are_first) {
      extents.push_back({.offset = offset, .bytes = bytes, .tag = uint32_t(searched.size())});
      searched.push_back(&wanted);
      continue;
    }
    for (const HeapObject& each : objects) {
      add_runs(runs, 0, offset + sizeof(CollectionStart), each.target, each.bytes);
    }
  }
  co_await fetch().copy(std::move(runs), out_);
  const auto use = [&](const Fetched& read) { place(read.bytes, *searched[read.extent.tag]); };
  co_await fetch().read(std::move(extents), use);
}

void HeapRequest::place(std::span<const std::byte> collection,
                        const Collections::value_type& wanted) {
  std::vector<HeapObject> objects = wanted.second;
  std::ranges::sort(objects, {}, &HeapObject::number);
  size_t missing = objects.size();
  uint64_t position = offsetof(CollectionStart, first);
  while (missing && position + sizeof(ObjectHeader) <= collection.size()) {
    ObjectHeader header;
    std::memcpy(&header, collection.data() + position, sizeof header);
    position += sizeof header;
    if (!header.number || header.bytes > collection.size() - position) break;
    auto each = std::ranges::lower_bound(objects, header.number, {}, &HeapObject::number);
    for (; each != objects.end() && each->number == header.number; ++each, --missing) {
      if (each->bytes != header.bytes) {
        throw damage("an item and its object in the global heap differ in size", wanted.first);
      }
      std::memcpy(out_ + each->target, collection.data() + position, each->bytes);
      each->bytes = -1;  // so that no second object of this number counts
    }
    position += (header.bytes + 7) / 8 * 8;
  }
  if (missing) throw damage("an item is missing from the global heap", wanted.first);
}

ReadError HeapRequest::damage(const std::string& cause, uint64_t collection) {
  return {cause, fetch().blobs().blob(0).name(), static_cast<int64_t>(collection)};
}

}  // namespace fastread
