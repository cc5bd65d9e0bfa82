// The geometry of a chunked array: which chunks a box touches, and which bytes it takes from each.
//
// Ownership: a Box borrows its arrays. Threads: everything here is immutable or a pure function.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fastread {

inline constexpr size_t kMaxRank = 32;  // HDF5's own limit

// One axis of a box: `count` elements, `step` apart, which lie `target_stride` bytes apart in the
// output.
struct Span {
  int64_t start;
  int64_t count;
  int64_t step;
  uint64_t target_stride;
};

// A box that is not empty and lies within the array. It goes to byte `target` of the output.
struct Box {
  std::span<const Span> axes;
  uint64_t target;
};

// A strided copy from a chunk to the output: `bytes` at a time, in `depth` nested loops.
struct Block {
  struct Loop {
    uint64_t count;
    uint64_t source_stride;
    uint64_t target_stride;
  };

  uint64_t source;
  uint64_t target;
  uint64_t bytes;
  size_t depth;
  std::array<Loop, kMaxRank> loops;  // innermost first

  // Calls visit(source, target) for each position of the loops from `innermost` outwards.
  template <class Visit>
  void for_each(size_t innermost, Visit&& visit) const {
    walk(depth, innermost, source, target, visit);
  }

 private:
  template <class Visit>
  void walk(size_t level, size_t innermost, uint64_t from, uint64_t to, Visit& visit) const {
    if (level <= innermost) return visit(from, to);
    const Loop& loop = loops[level - 1];
    for (uint64_t i = 0; i < loop.count; ++i) {
      walk(level - 1, innermost, from + i * loop.source_stride, to + i * loop.target_stride, visit);
    }
  }
};

class Grid {
 public:
  // The first element of a chunk, on each axis.
  using Origin = std::array<int64_t, kMaxRank>;

  // Throws std::invalid_argument if the ranks differ or a size is past what 63 bits can count.
  // `order` has the axes as a chunk stores them, the slowest first. It is empty for C order.
  Grid(std::span<const int64_t> shape, std::span<const int64_t> chunk, uint64_t item_size,
       std::span<const int64_t> order = {});

  size_t rank() const { return axes_.size(); }
  int64_t size(size_t axis) const { return axes_[axis].size; }
  uint64_t item_size() const { return item_size_; }
  uint64_t chunk_count() const { return chunk_count_; }
  uint64_t chunks_along(size_t axis) const { return axes_[axis].chunks; }
  uint64_t chunk_bytes() const { return chunk_bytes_; }  // edge chunks are stored whole
  int64_t chunk_rows() const { return chunk_rows_; }
  uint64_t chunk_row_bytes() const { return axes_[0].stride; }  // from one row to the next
  // How many chunks hold a part of each row. Their numbers are consecutive.
  uint64_t chunks_across() const { return chunks_across_; }
  // Whether each row lies in one chunk, with no padding, as in a contiguous array.
  bool keeps_rows_whole() const { return keeps_rows_whole_; }

  // Chunks are numbered in C order.
  void origin_of(uint64_t number, Origin& origin) const;

  // Calls visit(number, origin) for each chunk that holds an element of the box.
  template <class Visit>
  void for_each_chunk(const Box& box, Visit&& visit) const {
    Origin origin;
    walk(box, 0, 0, origin, visit);
  }

  // The part of the box in the chunk at `origin`, which must hold some of it.
  void intersect(const Box& box, const Origin& origin, Block& block) const;

 private:
  struct Axis {
    int64_t size;
    int64_t chunk;
    uint64_t chunks;  // along this axis
    uint64_t stride;  // in bytes, within a chunk
  };

  // How many of the span's elements lie before `position`.
  static int64_t count_before(const Span& span, int64_t position) {
    const int64_t distance = position - span.start;
    if (distance <= 0) return 0;
    const int64_t count = span.step == 1 ? distance : (distance - 1) / span.step + 1;
    return count < span.count ? count : span.count;
  }

  template <class Visit>
  void walk(const Box& box, size_t axis, uint64_t outer, Origin& origin, Visit& visit) const {
    const Span& span = box.axes[axis];
    const Axis& along = axes_[axis];
    for (int64_t done = 0; done < span.count;) {
      const int64_t index = (span.start + done * span.step) / along.chunk;
      const uint64_t number = outer * along.chunks + index;
      origin[axis] = index * along.chunk;
      if (axis + 1 == rank()) {
        visit(number, origin);
      } else {
        walk(box, axis + 1, number, origin, visit);
      }
      done = count_before(span, origin[axis] + along.chunk);
    }
  }

  bool keeps_rows_whole_ = true;
  int64_t chunk_rows_;
  uint64_t chunk_count_ = 1;
  uint64_t chunks_across_ = 1;
  uint64_t chunk_bytes_;
  uint64_t item_size_;
  std::vector<Axis> axes_;
};

}  // namespace fastread
