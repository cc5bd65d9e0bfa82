#include "plan/planner.h"

#include <bit>
#include <new>
#include <utility>

namespace fastread {
namespace {

// From here the tables of chunks outgrow the processor's cache, and sorting the rows costs less
// than a miss for each.
constexpr size_t kSortFromRows = 1 << 16;

int64_t band_height(const Stack& stack, const Selection& selection) {
  if (selection.whole_rows()) {
    if (!stack.scatters_rows()) return std::numeric_limits<int64_t>::max();
    const double row_items = 1.0 * selection.row_bytes() / stack[0].layout->grid().item_size();
    return std::max(1.0, Planner::kWaveRuns / std::max(1.0, row_items));
  }
  const auto axes = selection.axes();
  double runs_per_row = selection.count();
  for (size_t axis = 1; axis < axes.size(); ++axis) {
    if (axis + 1 < axes.size() || axes[axis].step > 1) runs_per_row *= axes[axis].count;
  }
  return std::max(1.0, Planner::kWaveRuns / std::max(1.0, runs_per_row));
}

}  // namespace

Planner::Planner(const Stack& stack, Selection selection)
    : stack_(stack),
      selection_(std::move(selection)),
      band_height_(band_height(stack, selection_)) {
  std::ranges::copy(selection_.axes(), axes_.begin());
  if (selection_.count() >= kNone) throw std::bad_alloc();
  if (selection_.bytes() == 0) next_.box = selection_.count();
}

std::vector<Run> Planner::next_wave(size_t run_limit) {
  if (stack_[0].layout->filtered()) {
    uses_.reserve(selection_.count());
    chunks_.reserve(selection_.count());
    if (next_.box == 0 && selection_.single_rows() && selection_.count() >= kSortFromRows) {
      plan_rows_in_order();
    }
  } else {
    runs_.reserve(std::min(selection_.count(), run_limit));
  }
  while (!done() && runs_.size() < run_limit) {
    if (selection_.whole_rows() && band_top_ == 0) plan_plain_rows(run_limit);
    if (!done()) plan_next_box();
  }
  return take_runs();
}

bool Planner::plan_stored(const WantedChunk& chunk, uint32_t blob, uint64_t offset) {
  for_each_block(chunk, [&](const Block& block) { add_block(blob, offset, block); });
  return runs_.size() >= kWaveRuns;
}

bool Planner::rows_are_runs() const {
  return stack_.plain() && selection_.single_rows() && selection_.whole_rows() &&
         selection_.row_bytes() <= kMaxRunBytes;
}

// Plans boxes for as long as each is whole rows within one unfiltered chunk. That is the commonest
// case by far, and costs a tenth of the general walk.
void Planner::plan_plain_rows(size_t run_limit) {
  const uint64_t row_bytes = selection_.row_bytes();
  auto [box, target] = next_;
  for (; box < selection_.count() && runs_.size() < run_limit; ++box) {
    const int64_t height = selection_.height(box);
    const uint32_t member = stack_.member_of(selection_.top(box));
    const Stack::Member& in = stack_[member];
    const int64_t top = selection_.top(box) - stack_.first_row(member);
    const int64_t number = top < in.plain_rows || !in.plain_rows ? 0 : top / in.plain_rows;
    const int64_t row = top - number * in.plain_rows;
    if (height == 0 || row + height > in.plain_rows ||
        selection_.top(box) + height > stack_.first_row(member + 1)) {
      break;
    }
    add_run(in.blob, in.chunks[number].offset + row * row_bytes, target, height * row_bytes);
    target += height * row_bytes;
  }
  next_ = {box, target};
}

void Planner::plan_rows_in_order() {
  std::vector<std::pair<int64_t, size_t>> rows(selection_.count());
  for (size_t box = 0; box < rows.size(); ++box) rows[box] = {selection_.top(box), box};
  std::ranges::sort(rows, {}, &std::pair<int64_t, size_t>::first);
  for (const auto& [top, box] : rows) {
    const uint32_t member = stack_.member_of(top);
    plan_slab(member, {box, top - stack_.first_row(member), 1, box * selection_.row_bytes()});
  }
  next_.box = rows.size();
}

void Planner::plan_next_box() {
  const uint64_t row_bytes = selection_.row_bytes();
  const int64_t height = selection_.height(next_.box);
  const int64_t rows = std::min(height - band_top_, band_height_);
  plan_rows(next_.box, band_top_, rows, next_.target + band_top_ * row_bytes);
  const bool box_done = band_top_ + rows == height;
  if (selection_.whole_rows()) {  // ranges differ in height, so each is finished before the next
    band_top_ = box_done ? 0 : band_top_ + rows;
    if (!box_done) return;
  }
  next_.target += height * row_bytes;
  if (++next_.box == selection_.count() && !box_done) {
    band_top_ += rows;
    next_ = {};
  }
}

// Cuts `count` rows of a box, from its row `first`, at the borders between members.
inline void Planner::plan_rows(size_t box, int64_t first, int64_t count, uint64_t target) {
  const int64_t step = axes_[0].step;
  while (count > 0) {
    const int64_t top = selection_.top(box) + first * step;
    const uint32_t member = stack_.member_of(top);
    const int64_t height =
        count == 1 ? 1 : std::min(count, (stack_.first_row(member + 1) - top - 1) / step + 1);
    plan_slab(member, {box, top - stack_.first_row(member), height, target});
    first += height;
    count -= height;
    target += height * selection_.row_bytes();
  }
}

void Planner::plan_slab(uint32_t member, const Slab& slab) {
  const Stack::Member& in = stack_[member];
  const Grid& grid = in.layout->grid();
  const bool listed = !selection_.single_rows();
  const uint32_t slab_number = listed ? slabs_.size() : slab.box;
  if (in.layout->filtered() && selection_.whole_rows()) {
    if (listed) slabs_.push_back(slab);
    const int64_t last = (slab.top + slab.height - 1) / grid.chunk_rows();
    for (int64_t band = slab.top / grid.chunk_rows(); band <= last; ++band) {
      add_use(member, band * grid.chunks_across(), grid.chunks_across(), slab_number);
    }
    return;
  }
  const Box box = box_of(slab, axes_);
  grid.for_each_chunk(box, [&](uint64_t number, const Grid::Origin& origin) {
    if (const StoredChunk* chunk = in.layout->filtered() ? nullptr : in.layout->find(number)) {
      Block block;
      grid.intersect(box, origin, block);
      add_block(in.blob, chunk->offset, block);
    } else {
      if (listed && slabs_.size() == slab_number) slabs_.push_back(slab);
      add_use(member, number, 1, slab_number);
    }
  });
}

void Planner::add_block(uint32_t blob, uint64_t chunk_offset, const Block& block) {
  const Block::Loop& inner = block.loops[0];
  const bool dense = block.depth > 0 && inner.source_stride <= block.bytes + kLocalGapBytes &&
                     inner.source_stride <= kMaxBufferedBytes / 2;
  block.for_each(dense, [&](uint64_t source, uint64_t target) {
    if (!dense) return add_run(blob, chunk_offset + source, target, block.bytes);
    const uint64_t most = kMaxBufferedBytes / inner.source_stride;
    for (uint64_t done = 0; done < inner.count; done += most) {
      runs_.push_back({.offset = chunk_offset + source + done * inner.source_stride,
                       .target = target + done * inner.target_stride,
                       .blob = blob,
                       .bytes = static_cast<uint32_t>(block.bytes),
                       .count = static_cast<uint32_t>(std::min(most, inner.count - done)),
                       .source_stride = static_cast<uint32_t>(inner.source_stride),
                       .target_stride = inner.target_stride});
    }
  });
}

inline void Planner::add_run(uint32_t blob, uint64_t offset, uint64_t target, uint64_t bytes) {
  if (!runs_.empty()) {
    Run& last = runs_.back();
    if (last.offset + last.bytes == offset && last.target + last.bytes == target &&
        last.blob == blob && last.count == 1 && last.bytes + bytes <= kMaxRunBytes) {
      last.bytes += bytes;
      return;
    }
  }
  add_runs(runs_, blob, offset, target, bytes);
}

// The `count` chunks from `first` are only ever wanted together, so they share one list of uses.
inline void Planner::add_use(uint32_t member, uint64_t first, uint64_t count, uint32_t slab) {
  if (uses_.size() == kNone || chunks_.size() + count >= kNone) throw std::bad_alloc();
  if (chunks_.size() * 2 >= slots_.size()) {
    slots_.assign(std::bit_ceil(std::max(selection_.count() * 2, chunks_.size() * 8)), kNone);
    for (uint32_t i = 0; i < chunks_.size(); ++i) slot_of(chunks_[i].member, chunks_[i].number) = i;
  }
  uint32_t& slot = slot_of(member, first);
  if (slot == kNone) {
    slot = chunks_.size();
    for (uint64_t i = 0; i < count; ++i) chunks_.push_back({first + i, member, kNone});
  }
  uses_.push_back({slab, chunks_[slot].last_use});
  for (uint64_t i = 0; i < count; ++i) chunks_[slot + i].last_use = uses_.size() - 1;
  block_count_ += count;
}

// The slot that holds this chunk, or else the empty one where it belongs. The first try is the
// chunk's own number, so neighbours share cache lines and a small array never collides.
inline uint32_t& Planner::slot_of(uint32_t member, uint64_t number) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const size_t mask = slots_.size() - 1;
  const uint64_t key = number + member * kGoldenRatio;
  for (size_t at = key;; at += (key * kGoldenRatio >> 32) | 1) {
    uint32_t& slot = slots_[at & mask];
    if (slot == kNone || (chunks_[slot].number == number && chunks_[slot].member == member)) {
      return slot;
    }
  }
}

}  // namespace fastread
