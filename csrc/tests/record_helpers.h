// Writes TFRecord frames and parses them, for the tests and the fuzzers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codec/crc32c.h"
#include "decode/record/frame.h"
#include "decode/record/parser.h"

namespace fastread::record {

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

template <typename T>
std::string stored(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string with_checksum(std::string_view text) {
  return std::string(text) + stored(masked(codec::crc32c(bytes_of(text))));
}

inline std::string header(uint64_t length) { return with_checksum(stored(length)); }

inline std::string framed(std::string_view record) {
  return header(record.size()) + with_checksum(record);
}

// One column, parsed into memory of exactly the measured size.
struct Parsed {
  Parsed(const Frames& frames, const Column& column) : row_offsets(frames.size() + 1) {
    Parser parser({column});
    if ((failure = parser.measure(frames))) return;
    const ColumnSize size = parser.sizes()[0];
    values.resize(size.value_bytes);
    step_offsets.resize(size.steps + 1);
    if (column.kind == Kind::kBytes) string_offsets.resize(size.count + 1);
    const ColumnOutput outputs[] = {{values, step_offsets, string_offsets, row_offsets}};
    failure = parser.write(outputs);
  }

  std::optional<Failure> failure;
  std::vector<std::byte> values;
  std::vector<int64_t> row_offsets;
  std::vector<int64_t> step_offsets;
  std::vector<int64_t> string_offsets;
};

}  // namespace fastread::record
