// What a batch wants of a stack of arrays: boxes of one shape, or ranges of whole rows.
//
// Ownership: a Selection owns its coordinates. Threads: immutable.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/layout.h"

namespace fastread {

// The boxes' elements are laid end to end in the output, each box in C order. The factories throw
// std::invalid_argument unless everything is within bounds.
class Selection {
 public:
  // `corners` has one row of coordinates for each box.
  static Selection boxes(const Stack& stack, std::span<const int64_t> corners,
                         std::span<const int64_t> extent, std::span<const int64_t> step);
  // Without `lengths`, each range is one row.
  static Selection rows(const Stack& stack, std::span<const int64_t> starts,
                        std::span<const int64_t> lengths);

  size_t count() const { return count_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t row_bytes() const { return axes_[0].target_stride; }
  // Whether each box is consecutive rows, taken whole.
  bool whole_rows() const { return whole_rows_; }
  bool single_rows() const { return heights_.empty() && axes_[0].count == 1; }
  // The shape that the boxes share. Starts are 0, and ranges have their own heights.
  std::span<const Span> axes() const { return axes_; }

  int64_t top(size_t box) const { return corners_[box * corner_size_]; }
  int64_t height(size_t box) const { return heights_.empty() ? axes_[0].count : heights_[box]; }

  // Sets the box's start on every axis but the first, in a copy of axes().
  void place(size_t box, std::span<Span> axes) const {
    for (size_t axis = 1; axis < corner_size_; ++axis) {
      axes[axis].start = corners_[box * corner_size_ + axis];
    }
  }

 private:
  Selection(const Stack& stack, std::span<const int64_t> corners, size_t corner_size,
            std::span<const int64_t> heights, std::vector<Span> axes);
  // Each returns the rows of all boxes.
  uint64_t check_tops(const Stack& stack) const;
  uint64_t check_boxes(const Stack& stack) const;

  std::vector<int64_t> corners_;
  size_t corner_size_;  // 1 for ranges, whose other coordinates are 0
  std::vector<int64_t> heights_;
  std::vector<Span> axes_;
  size_t count_;
  uint64_t bytes_ = 0;
  bool whole_rows_;
};

}  // namespace fastread
