// Writes TFRecord frames, for the tests and the fuzzers.
#pragma once

#include <string>
#include <string_view>

#include "record/crc32c.h"
#include "record/frame.h"

namespace fastread::record {

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

template <typename T>
std::string stored(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string with_checksum(std::string_view text) {
  return std::string(text) + stored(masked(crc32c(bytes_of(text))));
}

inline std::string header(uint64_t length) { return with_checksum(stored(length)); }

inline std::string framed(std::string_view record) {
  return header(record.size()) + with_checksum(record);
}

}  // namespace fastread::record
