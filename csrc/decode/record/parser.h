// Parses one batch of tf.train.Example or SequenceExample records into columns. It takes two
// passes, measure() and write(), so that the caller can allocate each column once, exactly and
// wherever it likes. A feature list has any number of steps in a record, and a plain feature has
// one.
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
  std::optional<uint64_t> count;  // Of the values in each step; nothing if it varies.
  // The default values, each as its decoded bytes. They stand in for an absent feature and, where
  // the count is fixed, for an empty list.
  std::optional<std::vector<std::string>> defaults;
  bool is_list = false;
};

struct ColumnSize {
  size_t steps = 0;
  size_t count = 0;  // Of numbers or strings.
  size_t value_bytes = 0;
};

struct ColumnOutput {
  // float32s, int64s or the bytes of the strings, end to end.
  std::span<std::byte> values;
  // Step i has the numbers or strings from [i] to [i + 1]. May be empty, if it is not wanted.
  std::span<int64_t> step_offsets;
  // String i is the bytes from [i] to [i + 1]. Empty for numbers.
  std::span<int64_t> string_offsets;
  // Row i has the steps from [i] to [i + 1]. May be empty, if it is not wanted.
  std::span<int64_t> row_offsets = {};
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
  // Sets each slot to the record's last entry of its name, or to nothing.
  void find_entries(Bytes record, std::vector<Bytes>& entries) const;

  std::vector<Column> columns_;
  NameMap slots_[2];             // Numbers the distinct names: of features, and of feature lists.
  std::vector<size_t> slot_of_;  // For each column.
  size_t rows_ = 0;
  std::vector<Feature> steps_;     // Row by row, and within a row column by column.
  std::vector<size_t> step_ends_;  // In steps_, for each column of each row.
  std::vector<ColumnSize> sizes_;  // Empty until a batch is measured.
};

}  // namespace fastread::record
