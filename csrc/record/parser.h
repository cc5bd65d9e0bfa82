// Parses a batch of tf.train.Example records into columns.
//
// Ownership: the results own their memory and keep no pointer to the records.
// Threads: a Parser is immutable; any number of threads may parse at once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "record/bytes.h"
#include "record/example.h"
#include "record/frame.h"

namespace fastread::record {

struct Column {
  std::string name;
  Kind kind = Kind::kNone;
  std::optional<uint64_t> count;  // Of the values in each record; nothing if it varies.
  // The default values, each as its decoded bytes. They stand in for an absent feature and, where
  // the count is fixed, for an empty list.
  std::optional<std::vector<std::string>> defaults;
};

// Memory that is not zeroed first.
struct Buffer {
  Buffer() = default;
  explicit Buffer(size_t bytes) : data(new std::byte[bytes]), size(bytes) {}

  std::unique_ptr<std::byte[]> data;
  size_t size = 0;
};

struct ParsedColumn {
  Buffer values;          // float32s, int64s or the bytes of the strings, end to end.
  Buffer row_offsets;     // int64s: row i has the values or strings from [i] to [i + 1].
  Buffer string_offsets;  // int64s: string i is values[[i]:[i + 1]]. Empty for numbers.
};

class Parser {
 public:
  // Throws std::invalid_argument if a name comes twice or a default does not fit its column.
  explicit Parser(std::vector<Column> columns);

  // Fills `parsed` with one result for each column, or reports a record that does not fit; `where`
  // is its position in `frames`. Features that no column names are stepped over.
  std::optional<Failure> parse(const Frames& frames, std::vector<ParsedColumn>& parsed) const;

 private:
  std::vector<Column> columns_;
  NameMap positions_;
};

}  // namespace fastread::record
