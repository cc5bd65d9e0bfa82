// The input is a collection of HDF5's global heap, less its signature and its size. Its first two
// bytes are the sizes of the objects that are asked for.
#include "engine/heap_request.h"
#include "memory_blob.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace fastread;
  if (size < 2) return 0;
  std::string collection("GCOL\1\0\0\0", 8);
  const uint64_t bytes = 16 + size - 2;
  collection.append(reinterpret_cast<const char*>(&bytes), 8).append(data + 2, data + size);
  const auto blob = std::make_shared<fuzz::MemoryBlob>(std::as_bytes(std::span(collection)));
  const HeapObject objects[] = {{0, 1, data[0], 0}, {0, 2, data[1], data[0]}};
  std::vector<std::byte> out(data[0] + data[1]);
  fuzz::read(std::make_shared<HeapRequest>(blob, "", objects, out));
  return 0;
}
