// Undoes the codecs of one stored unit, such as a chunk or a page. chain.cpp lists their names.
//
// Ownership: the caller owns both buffers. Scratch space and codec contexts belong to the calling
// thread and are freed when it exits.
// Threads: a CodecChain is immutable; any number of threads may decode at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace fastread {

// As Codec in layout.py. Only the shuffles have options.
struct Codec {
  std::string name;
  uint32_t element_bytes = 0;
  uint32_t block_elements = 0;  // 0 for the default
};

// The stored bytes are not a valid encoding of the unit. The message gives the cause alone; the
// caller knows the file and the offset.
struct DecodeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class CodecChain {
 public:
  // `codecs` come in the order in which they were applied. Throws std::invalid_argument for an
  // unknown name, or options that make no sense.
  explicit CodecChain(const std::vector<Codec>& codecs);

  // Fills `unit` exactly, or throws DecodeError and leaves its contents unspecified. Bit i of
  // `skipped` says that codec i was not applied to this unit.
  void decode(std::span<const std::byte> stored, uint32_t skipped, std::span<std::byte> unit) const;

  struct Kind;

 private:
  std::vector<std::pair<const Kind*, Codec>> codecs_;
};

}  // namespace fastread
