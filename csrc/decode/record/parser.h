// Parses one batch of tf.train.Example records into columns. It takes two passes, measure() and
// write(), so that the caller can allocate each column once, exactly and wherever it likes.
//
// Ownership: the caller owns the records, which must stay unchanged until write() has returned,
// and the outputs. Threads: one at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decode/record/bytes.h"
#include "decode/record/example.h"
#include "decode/record/frame.h"

namespace fastread::record {

struct Column {
  std::string name;
  Kind kind = Kind::kNone;
  std::optional<uint64_t> count;  // Of the values in each record; nothing if it varies.
  // The default values, each as its decoded bytes. They stand in for an absent feature and, where
  // the count is fixed, for an empty list.
  std::optional<std::vector<std::string>> defaults;
};

struct ColumnSize {
  size_t count = 0;  // Of numbers or strings.
  size_t value_bytes = 0;
};

struct ColumnOutput {
  // float32s, int64s or the bytes of the strings, end to end.
  std::span<std::byte> values;
  // Row i has the numbers or strings from [i] to [i + 1]. May be empty, if it is not wanted.
  std::span<int64_t> row_offsets;
  // String i is the bytes from [i] to [i + 1]. Empty for numbers.
  std::span<int64_t> string_offsets;
};

// Both passes report a record that does not fit, and `where` is its position in the batch.
// Features that no column names are stepped over.
class Parser {
 public:
  // Throws std::invalid_argument if a default does not fit its column.
  explicit Parser(std::vector<Column> columns);

  std::optional<Failure> measure(const Frames& frames);
  const std::vector<ColumnSize>& sizes() const { return sizes_; }

  // Throws std::invalid_argument unless each column has an output of just the measured size.
  std::optional<Failure> write(std::span<const ColumnOutput> outputs) const;

 private:
  std::vector<Column> columns_;
  NameMap slots_;                // Numbers the distinct names.
  std::vector<size_t> slot_of_;  // For each column.
  size_t rows_ = 0;
  std::vector<Feature> features_;  // Row by row, one for each column.
  std::vector<ColumnSize> sizes_;  // Empty until a batch is measured.
};

}  // namespace fastread::record
