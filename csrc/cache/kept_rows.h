// The exact shuffle's bookkeeping: which rows are due when, and where in a pool the kept ones lie.
//
// An *item* is what one batch wants of one storage in one piece: a row, a range or a box. Items are
// numbered in the order due. Time, counted in batches, is cut into periods, which begin at another
// phase for each unit. The first item of a unit in a period claims the others, so the unit is
// decoded once for them all. The phases spread that work evenly, and leave half a period's items
// kept at any time.
//
// The pool is made of pages. Each holds items of one batch, so all of it comes free at once.
//
// Ownership: the caller owns the pool and moves the bytes. Threads: one at a time.
// An unknown batch or item is a std::out_of_range.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

namespace fastread {

class KeptRows {
 public:
  using Numbers = std::span<const int64_t>;

  struct Claim {
    int64_t item, start, length, bytes, unit;
  };
  // Between the pool and items that lie end to end.
  struct Copy {
    int64_t outside, in_pool, bytes;
  };

  // Later batches' items are claimed only within `limit_bytes`.
  KeptRows(int64_t period, int64_t limit_bytes, int64_t page_bytes, uint32_t pages)
      : period_(period), limit_bytes_(limit_bytes), page_bytes_(page_bytes), page_count_(pages) {}

  // Batches are numbered from 0.
  void add_batch() { batches_.push_back({.end = end()}); }
  // Adds items to the latest batch, and returns the number of the first. Only items of one `kind`
  // share units. `bytes` may be estimates.
  int64_t add(uint32_t kind, Numbers starts, Numbers lengths, Numbers bytes, Numbers units);
  bool matches(int64_t first, Numbers starts, Numbers lengths) const;

  // What to read for these items: those not yet claimed, and all that they claim in the
  // `horizon` batches from their own. Sorted by unit.
  std::vector<Claim> claim(int64_t first, int64_t count, int64_t horizon);
  // Finds room for claimed items that have been read. Those that get none are given up.
  std::vector<Copy> keep(Numbers items, Numbers bytes);
  // Lets claimed items that were not kept be claimed again.
  void give_up(Numbers items);

  // Writes each item's size, and says whether all of them are kept.
  bool sizes(int64_t first, std::span<int64_t> bytes) const;
  // Only for items that are kept.
  std::vector<Copy> locate(int64_t first, int64_t count) const;
  // In any order of the batches.
  void release(int64_t batch);

  // Of the items that are claimed or kept.
  int64_t bytes() const { return bytes_; }

 private:
  static constexpr int64_t kUnclaimed = -1, kClaimed = -2, kReleased = -3;

  struct Item {
    int64_t start, length, bytes;
    uint64_t key;                 // its kind and unit
    int64_t offset = kUnclaimed;  // in its batch's pages, or one of the three states
    uint32_t batch;               // modulo 2^32
    uint32_t to_next = 0;         // how many items later its unit is next wanted, if it is
  };
  struct Batch {
    int64_t end;  // of its items
    int64_t bytes = 0;
    std::vector<uint32_t> pages = {};
    bool released = false;
  };

  int64_t end() const { return first_item_ + items_.size(); }
  Item& at(int64_t item) { return items_.at(item - first_item_); }
  const Item& at(int64_t item) const { return items_.at(item - first_item_); }
  uint32_t place_of_batch(const Item& item) const { return item.batch - uint32_t(first_batch_); }
  int64_t batches_left_in_period(const Item& item) const;
  bool grow(Batch& batch, int64_t bytes);
  void add_copies(const Item& item, int64_t outside, std::vector<Copy>& copies) const;

  const int64_t period_, limit_bytes_, page_bytes_;
  const uint32_t page_count_;

  std::deque<Item> items_;
  std::deque<Batch> batches_;
  int64_t first_item_ = 0, first_batch_ = 0;
  std::unordered_map<uint64_t, int64_t> last_item_;  // by key, of the items in `items_`
  std::vector<uint32_t> free_pages_;
  uint32_t pages_touched_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace fastread
