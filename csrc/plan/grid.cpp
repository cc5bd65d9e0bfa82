#include "plan/grid.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace fastread {
namespace {

uint64_t checked_product(uint64_t a, uint64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) throw std::invalid_argument("the array is too large");
  return product;
}

}  // namespace

Grid::Grid(std::span<const int64_t> shape, std::span<const int64_t> chunk, uint64_t item_size,
           std::span<const int64_t> order)
    : chunk_bytes_(item_size), item_size_(item_size), axes_(shape.size()) {
  if (shape.empty() || shape.size() > kMaxRank || chunk.size() != shape.size()) {
    throw std::invalid_argument("an array and its chunks must have the same 1 to 32 axes");
  }
  chunk_rows_ = chunk[0];
  for (size_t axis = rank(); axis-- > 0;) {
    int64_t padded_end;
    if (shape[axis] < 0 || chunk[axis] < 1 ||
        __builtin_add_overflow(shape[axis], chunk[axis], &padded_end)) {
      throw std::invalid_argument("the size of an array or of its chunks is out of range");
    }
    const uint64_t chunks = (padded_end - 1) / chunk[axis];
    axes_[axis] = {shape[axis], chunk[axis], chunks, chunk_bytes_};
    chunk_bytes_ = checked_product(chunk_bytes_, chunk[axis]);
    chunks_across_ = chunk_count_;
    chunk_count_ = checked_product(chunk_count_, chunks);
    if (axis > 0 && chunk[axis] != shape[axis]) keeps_rows_whole_ = false;
  }
  if (order.empty()) return;
  std::vector<int64_t> all(rank());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(order, all)) {
    throw std::invalid_argument("the order of a chunk must have each axis once");
  }
  keeps_rows_whole_ = keeps_rows_whole_ && std::ranges::is_sorted(order);
  uint64_t stride = item_size;
  for (size_t place = rank(); place-- > 0; stride *= chunk[order[place]]) {
    axes_[order[place]].stride = stride;
  }
}

void Grid::origin_of(uint64_t number, Origin& origin) const {
  for (size_t axis = rank() - 1; axis > 0; --axis) {
    origin[axis] = number % axes_[axis].chunks * axes_[axis].chunk;
    number /= axes_[axis].chunks;
  }
  origin[0] = number * chunk_rows_;
}

void Grid::intersect(const Box& box, const Origin& origin, Block& block) const {
  block.source = 0;
  block.target = box.target;
  block.bytes = item_size_;
  block.depth = 0;
  for (size_t axis = rank(); axis-- > 0;) {
    const Span& span = box.axes[axis];
    const Axis& along = axes_[axis];
    const int64_t first = count_before(span, origin[axis]);
    const uint64_t count = count_before(span, origin[axis] + along.chunk) - first;
    block.source += (span.start + first * span.step - origin[axis]) * along.stride;
    block.target += first * span.target_stride;
    if (count == 1) continue;

    // An axis that carries on where the inner ones end lengthens them and needs no loop.
    const Block::Loop loop{count, span.step * along.stride, span.target_stride};
    Block::Loop* inner = block.depth ? &block.loops[block.depth - 1] : nullptr;
    if (!inner && loop.source_stride == block.bytes && loop.target_stride == block.bytes) {
      block.bytes *= count;
    } else if (inner && loop.source_stride == inner->count * inner->source_stride &&
               loop.target_stride == inner->count * inner->target_stride) {
      inner->count *= count;
    } else {
      block.loops[block.depth++] = loop;
    }
  }
}

}  // namespace fastread
