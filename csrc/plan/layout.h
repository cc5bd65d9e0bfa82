// Where an array's chunks lie, and several such arrays stacked along the rows.
//
// Ownership: a Stack borrows its layouts. Threads: both are immutable once built.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/grid.h"

namespace fastread {

// A written chunk. Python builds these as NumPy records (CHUNK in layout.py).
struct StoredChunk {
  uint64_t number;
  uint64_t offset;
  uint32_t size;     // where there are filters; an unfiltered chunk has Grid::chunk_bytes()
  uint32_t skipped;  // the filter mask
};

class Layout {
 public:
  // Throws std::invalid_argument unless the chunks' numbers ascend within the grid.
  Layout(Grid grid, std::vector<StoredChunk> chunks, bool filtered);

  const Grid& grid() const { return grid_; }
  bool filtered() const { return filtered_; }
  std::span<const StoredChunk> chunks() const { return chunks_; }

  // Null for a chunk that was never written.
  const StoredChunk* find(uint64_t number) const {
    return chunks_.size() == grid_.chunk_count() ? &chunks_[number] : search(number);
  }

 private:
  const StoredChunk* search(uint64_t number) const;

  std::vector<StoredChunk> chunks_;
  bool filtered_;
  Grid grid_;
};

class Stack {
 public:
  struct Member {
    const Layout* layout;
    uint32_t blob;  // members in one file have one number, so that their reads can merge
    // Copies of what the planner needs for each row, which spare it a few cache misses a shard.
    // `plain_rows` is the rows in a chunk if all chunks are written, unfiltered and hold whole
    // rows; otherwise it is 0.
    int64_t plain_rows;
    const StoredChunk* chunks;
  };

  // Throws std::invalid_argument if the rows differ from those of earlier members.
  void append(const Layout& layout, uint32_t blob);

  const Member& operator[](size_t member) const { return members_[member]; }
  size_t size() const { return members_.size(); }
  // Whether some member has unfiltered chunks that cut its rows, so that a row is many runs.
  bool scatters_rows() const { return scatters_rows_; }
  // Whether no member has a `plain_rows` of 0, but for those without rows.
  bool plain() const { return plain_; }
  int64_t rows() const { return first_rows_.back(); }
  int64_t first_row(size_t member) const { return first_rows_[member]; }

  // A binary search without branches, which random rows would mispredict.
  uint32_t member_of(int64_t row) const {
    size_t first = 0;
    for (size_t count = members_.size(); count > 1; count -= count / 2) {
      first += first_rows_[first + count / 2] <= row ? count / 2 : 0;
    }
    return first;
  }

 private:
  std::vector<Member> members_;
  std::vector<int64_t> first_rows_{0};
  bool scatters_rows_ = false;
  bool plain_ = true;
};

}  // namespace fastread
