// Reads objects of HDF5's global heap, which holds its variable-length strings and sequences.
//
// Ownership: the request shares the blob, and borrows the output. Threads: as any request.
#pragma once

#include <map>

#include "engine/request.h"

namespace fastread {

// As HEAP_OBJECT in formats/hdf5/heap.py.
struct HeapObject {
  uint64_t collection;  // its offset in the blob
  uint64_t number;
  uint64_t bytes;
  uint64_t target;  // in the output
};

class HeapRequest final : public Request {
 public:
  // Throws std::invalid_argument if an object does not fit in `out`.
  HeapRequest(std::shared_ptr<const Blob> blob, std::string name,
              std::span<const HeapObject> objects, std::span<std::byte> out);

 private:
  using Collections = std::map<uint64_t, std::vector<HeapObject>>;

  Task read() override;
  bool is_quick() const override { return collections_.size() <= 1 << 12; }
  std::string name_for(const ReadError&) const override { return name_; }

  void place(std::span<const std::byte> collection, const Collections::value_type& wanted);
  ReadError damage(const std::string& cause, uint64_t collection);

  const std::string name_;
  std::byte* const out_;
  Collections collections_;
};

}  // namespace fastread
