// Turns a selection into work, without any I/O: runs for the bytes that are stored as they are, and
// a list of the other chunks (filtered or never written), each once, with the blocks wanted of it.
//
// Ownership: the planner owns its selection and borrows the stack.
// Threads: one at a time, or any number that call only the const methods.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "plan/run.h"
#include "plan/selection.h"

namespace fastread {

struct WantedChunk {
  uint64_t number;
  uint32_t member;
  uint32_t last_use;  // the head of the planner's list of slabs that touch this chunk
};

class Planner {
 public:
  // About 20 MB of runs. A selection that needs more is planned and read in several waves.
  static constexpr size_t kWaveRuns = 1 << 19;

  Planner(const Stack& stack, Selection selection);

  const Selection& selection() const { return selection_; }
  bool done() const { return next_.box == selection_.count(); }

  // Plans further boxes. The runs come in the order asked, and are at most kMaxRunBytes long.
  std::vector<Run> next_wave(size_t run_limit = kWaveRuns);

  // Whether each box is a short row that lies in one piece. Then threads can plan side by side,
  // with run_of_row(), and need no waves.
  bool rows_are_runs() const;
  Run run_of_row(size_t box) const {
    const uint32_t member = stack_.member_of(selection_.top(box));
    const Stack::Member& in = stack_[member];
    const int64_t top = selection_.top(box) - stack_.first_row(member);
    const int64_t number = top < in.plain_rows ? 0 : top / in.plain_rows;
    const uint64_t bytes = selection_.row_bytes();
    return {.offset = in.chunks[number].offset + (top - number * in.plain_rows) * bytes,
            .target = box * bytes,
            .blob = in.blob,
            .bytes = static_cast<uint32_t>(bytes)};
  }

  // Complete once done().
  std::span<const WantedChunk> chunks() const { return chunks_; }
  uint64_t block_count() const { return block_count_; }  // of all those chunks

  // Plans the runs of one of chunks(), which has proved to be stored as it is. Says whether they
  // now make a wave.
  bool plan_stored(const WantedChunk& chunk, uint32_t blob, uint64_t offset);
  std::vector<Run> take_runs() { return std::exchange(runs_, {}); }

  // Calls visit(block) for everything that the selection takes from one of chunks().
  template <class Visit>
  void for_each_block(const WantedChunk& chunk, Visit&& visit) const {
    const Grid& grid = stack_[chunk.member].layout->grid();
    Grid::Origin origin;
    grid.origin_of(chunk.number, origin);
    Axes axes;
    std::ranges::copy(selection_.axes(), axes.begin());
    Block block;
    const bool alike = selection_.single_rows() && selection_.whole_rows();
    Slab last{};
    for (uint32_t use = chunk.last_use; use != kNone; use = uses_[use].previous) {
      const Slab slab = slab_at(uses_[use].slab, chunk.member);
      if (alike && use != chunk.last_use) {  // the last block, moved
        block.source += (slab.top - last.top) * grid.chunk_row_bytes();
        block.target += slab.target - last.target;
      } else {
        grid.intersect(box_of(slab, axes), origin, block);
      }
      last = slab;
      visit(block);
    }
  }

 private:
  using Axes = std::array<Span, kMaxRank>;
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  // Some rows of one box, all in one member of the stack.
  struct Slab {
    size_t box;
    int64_t top;  // counted from the member's first row
    int64_t height;
    uint64_t target;
  };
  struct Cursor {
    size_t box = 0;
    uint64_t target = 0;
  };
  struct Use {
    uint32_t slab;
    uint32_t previous;
  };

  // A box of one row is its own only slab, so those need no list.
  Slab slab_at(uint32_t number, uint32_t member) const {
    if (!selection_.single_rows()) return slabs_[number];
    return {number, selection_.top(number) - stack_.first_row(member), 1,
            number * selection_.row_bytes()};
  }

  Box box_of(const Slab& slab, Axes& axes) const {
    axes[0].start = slab.top;
    axes[0].count = slab.height;
    selection_.place(slab.box, axes);
    return {{axes.data(), selection_.axes().size()}, slab.target};
  }

  void plan_plain_rows(size_t run_limit);
  void plan_rows_in_order();
  void plan_next_box();
  void plan_rows(size_t box, int64_t first, int64_t count, uint64_t target);
  void plan_slab(uint32_t member, const Slab& slab);
  void add_block(uint32_t blob, uint64_t chunk_offset, const Block& block);
  void add_run(uint32_t blob, uint64_t offset, uint64_t target, uint64_t bytes);
  void add_use(uint32_t member, uint64_t first, uint64_t count, uint32_t slab);
  uint32_t& slot_of(uint32_t member, uint64_t number);

  const Stack& stack_;
  Selection selection_;
  Axes axes_;

  // Tall boxes with many runs are planned a band of rows at a time, all boxes side by side. That
  // bounds a wave, and keeps the neighbouring columns of a transposed array in the same one.
  int64_t band_height_;
  int64_t band_top_ = 0;
  Cursor next_;

  std::vector<Run> runs_;
  std::vector<WantedChunk> chunks_;
  std::vector<uint32_t> slots_;  // open-addressed index of chunks_, which needs no sort
  std::vector<Slab> slabs_;
  std::vector<Use> uses_;
  uint64_t block_count_ = 0;
};

}  // namespace fastread
