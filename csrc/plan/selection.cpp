#include "plan/selection.h"

#include <stdexcept>

namespace fastread {
namespace {

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the selection does not fit the array");
}

bool fits(int64_t start, int64_t count, int64_t step, int64_t size) {
  int64_t reach;
  return count >= 0 && start >= 0 && !__builtin_mul_overflow(count - 1, step, &reach) &&
         reach < size - start;
}

}  // namespace

Selection Selection::boxes(const Stack& stack, std::span<const int64_t> corners,
                           std::span<const int64_t> extent, std::span<const int64_t> step) {
  const size_t rank = stack[0].layout->grid().rank();
  require(extent.size() == rank && step.size() == rank && corners.size() % rank == 0);
  std::vector<Span> axes(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    require(extent[axis] > 0 && step[axis] > 0);
    axes[axis] = {0, extent[axis], extent[axis] > 1 ? step[axis] : 1, 0};
  }
  return Selection(stack, corners, rank, {}, std::move(axes));
}

Selection Selection::rows(const Stack& stack, std::span<const int64_t> starts,
                          std::span<const int64_t> lengths) {
  require(lengths.empty() || lengths.size() == starts.size());
  const Grid& grid = stack[0].layout->grid();
  std::vector<Span> axes(grid.rank(), {0, 1, 1, 0});
  for (size_t axis = 1; axis < grid.rank(); ++axis) axes[axis].count = grid.size(axis);
  return Selection(stack, starts, 1, lengths, std::move(axes));
}

Selection::Selection(const Stack& stack, std::span<const int64_t> corners, size_t corner_size,
                     std::span<const int64_t> heights, std::vector<Span> axes)
    : corners_(corners.begin(), corners.end()),
      corner_size_(corner_size),
      heights_(heights.begin(), heights.end()),
      axes_(std::move(axes)),
      count_(corners.size() / corner_size),
      whole_rows_(axes_[0].step == 1) {
  const Grid& grid = stack[0].layout->grid();
  uint64_t stride = grid.item_size();
  for (size_t axis = grid.rank() - 1; axis > 0; --axis) {
    Span& span = axes_[axis];
    span.target_stride = stride;
    require(!__builtin_mul_overflow(stride, span.count, &stride));
    whole_rows_ = whole_rows_ && span.count == grid.size(axis);
  }
  axes_[0].target_stride = stride;

  const bool only_tops = corner_size_ == 1 && single_rows();
  const uint64_t rows = only_tops ? check_tops(stack) : check_boxes(stack);
  require(!__builtin_mul_overflow(rows, stride, &bytes_));
}

// A loop without branches, which is several times as fast as check_boxes().
uint64_t Selection::check_tops(const Stack& stack) const {
  const int64_t last = stack.rows() - 1;
  uint64_t signs = 0;
  for (const uint64_t top : corners_) signs |= top | (last - top);
  require(static_cast<int64_t>(signs) >= 0);
  return count_;
}

uint64_t Selection::check_boxes(const Stack& stack) const {
  const Grid& grid = stack[0].layout->grid();
  uint64_t rows = 0;
  for (size_t box = 0; box < count_; ++box) {
    require(fits(top(box), height(box), axes_[0].step, stack.rows()));
    require(!__builtin_add_overflow(rows, height(box), &rows));
    for (size_t axis = 1; axis < corner_size_; ++axis) {
      const Span& span = axes_[axis];
      require(fits(corners_[box * corner_size_ + axis], span.count, span.step, grid.size(axis)));
    }
  }
  return rows;
}

}  // namespace fastread
