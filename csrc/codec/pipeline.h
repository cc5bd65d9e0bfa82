// Undoes the HDF5 filters of one stored chunk.
//
// Ownership: the caller owns both buffers. Scratch space and codec contexts belong to the calling
// thread and are freed when it exits.
// Threads: a Pipeline is immutable; any number of threads may decode at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace fastread {

// One filter as HDF5 stores it: its registered id and its parameters (cd_values).
struct Filter {
  uint32_t id;
  std::vector<uint32_t> parameters;
};

// The stored bytes are not a valid encoding of the chunk. The message gives the cause alone; the
// caller knows the file and the offset.
struct DecodeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Whether Pipeline can undo this filter with these parameters.
bool is_supported(const Filter& filter);

class Pipeline {
 public:
  Pipeline() = default;
  // `filters` come in the order in which they were applied. Throws std::invalid_argument unless
  // all are supported.
  explicit Pipeline(std::vector<Filter> filters);

  bool empty() const { return filters_.empty(); }

  // Fills `chunk` exactly, or throws DecodeError and leaves its contents unspecified. Bit i of
  // `skipped` says that filter i was not applied to this chunk.
  void decode(std::span<const std::byte> stored, uint32_t skipped,
              std::span<std::byte> chunk) const;

 private:
  std::vector<Filter> filters_;
};

}  // namespace fastread
