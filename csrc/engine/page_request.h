// Reads rows of a Parquet column, and lays them out much as Arrow does.
//
// Ownership: it borrows `out`, if that is given, and owns the rest of its result.
// Threads: as request.h says.
#pragma once

#include "engine/page_reading.h"
#include "engine/shared_bytes.h"

namespace fastread {

// A row is one item, or a list of them. An item is a value or a null; a null's bytes are zeros, or
// in a column of byte arrays none.
struct PageRows {
  SharedBytes values;
  std::vector<int64_t> item_offsets;  // where each row starts among the items, and the last ends
  std::vector<int64_t> byte_offsets;  // likewise for byte arrays among the values
  std::vector<uint8_t> row_depths, item_depths;  // only if nulls are allowed
};

class PageRequest final : public Request {
 public:
  // `rows` are copied. `out` takes the values, unless it is empty. Without `allows_nulls`, a null
  // item is an error. Throws std::invalid_argument for a row that the column does not have.
  PageRequest(const std::shared_ptr<const PageColumn>& column, std::span<const int64_t> rows,
              std::span<std::byte> out, bool allows_nulls);

  // It is filled once the request has finished.
  const PageRows& result() const { return result_; }

 private:
  Task read() override;
  bool is_quick() const override;
  std::string name_for(const ReadError&) const override { return name_; }

  void sort_rows();
  std::vector<PageColumn::Chunk> unlisted_chunks() const;
  void find_slices(PageReading& reading);
  std::span<const page::Slice> slices_at(size_t position) const;
  std::vector<Run> measure();
  void allocate();
  void write_row(size_t position);

  const PageColumn& column_;  // kept by the Fetch
  const std::string name_;
  const bool allows_nulls_;
  std::vector<uint64_t> rows_;  // once they are sorted, each only once
  std::vector<size_t> places_;  // of each position of the batch in rows_
  std::vector<page::Slice> slices_;
  std::vector<size_t> first_slices_;  // of each of rows_, and then their number
  std::vector<uint64_t> targets_;     // where each position's values start, and the last's end
  PageRows result_;
};

}  // namespace fastread
