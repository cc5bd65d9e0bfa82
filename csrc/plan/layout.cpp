#include "plan/layout.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace fastread {

Layout::Layout(Grid grid, std::vector<StoredChunk> chunks, bool filtered)
    : chunks_(std::move(chunks)), filtered_(filtered), grid_(std::move(grid)) {
  if (grid_.chunk_count() == 0) chunks_.clear();
  uint64_t next = 0;
  for (StoredChunk& chunk : chunks_) {
    if (chunk.number < next || chunk.number >= grid_.chunk_count()) {
      throw std::invalid_argument("the chunk table is out of order or out of range");
    }
    next = chunk.number + 1;
    // A wild offset must stay past the end of the blob, not wrap round when a length is added.
    chunk.offset = std::min<uint64_t>(chunk.offset, std::numeric_limits<int64_t>::max());
  }
}

const StoredChunk* Layout::search(uint64_t number) const {
  const auto found = std::ranges::lower_bound(chunks_, number, {}, &StoredChunk::number);
  return found != chunks_.end() && found->number == number ? &*found : nullptr;
}

void Stack::append(const Layout& layout, uint32_t blob) {
  const Grid& grid = layout.grid();
  const Grid& first = members_.empty() ? grid : members_[0].layout->grid();
  bool alike = grid.rank() == first.rank() && grid.item_size() == first.item_size();
  for (size_t axis = 1; alike && axis < grid.rank(); ++axis) {
    alike = grid.size(axis) == first.size(axis);
  }
  int64_t end;
  if (!alike || __builtin_add_overflow(rows(), grid.size(0), &end)) {
    throw std::invalid_argument("these arrays can't be stacked");
  }
  const bool plain =
      grid.keeps_rows_whole() && !layout.filtered() && layout.chunks().size() == grid.chunk_count();
  members_.push_back({&layout, blob, plain ? grid.chunk_rows() : 0, layout.chunks().data()});
  first_rows_.push_back(end);
  plain_ = plain_ && (plain || grid.size(0) == 0);
  scatters_rows_ = scatters_rows_ || (!grid.keeps_rows_whole() && !layout.filtered());
}

}  // namespace fastread
