#include "cache/kept_rows.h"

#include <algorithm>
#include <stdexcept>

namespace fastread {
namespace {

// Units with the same low bits count as one, which only reads them together.
constexpr int kUnitBits = 40;
constexpr uint64_t kUnitMask = (uint64_t{1} << kUnitBits) - 1;
// Its multiples, as fractions of 2^64, are as evenly spread as any can be.
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

void require(bool condition) {
  if (!condition) throw std::out_of_range("the items do not fit the plan");
}

}  // namespace

int64_t KeptRows::add(uint32_t kind, Numbers starts, Numbers lengths, Numbers bytes,
                      Numbers units) {
  const size_t count = starts.size();
  require(!batches_.empty() && kind >> (64 - kUnitBits) == 0 && items_.size() + count < UINT32_MAX);
  require(lengths.size() == count && bytes.size() == count && units.size() == count);
  const int64_t first = end();
  for (size_t i = 0; i < count; ++i) {
    const uint64_t key = uint64_t{kind} << kUnitBits | (units[i] & kUnitMask);
    const auto [last, is_new] = last_item_.try_emplace(key, end());
    if (!is_new) at(last->second).to_next = end() - last->second;
    last->second = end();
    items_.push_back({.start = starts[i],
                      .length = lengths[i],
                      .bytes = bytes[i],
                      .key = key,
                      .batch = uint32_t(first_batch_ + batches_.size() - 1)});
  }
  batches_.back().end = end();
  return first;
}

bool KeptRows::matches(int64_t first, Numbers starts, Numbers lengths) const {
  require(lengths.size() == starts.size());
  for (size_t i = 0; i < starts.size(); ++i) {
    const Item& item = at(first + i);
    if (item.start != starts[i] || item.length != lengths[i]) return false;
  }
  return true;
}

std::vector<KeptRows::Claim> KeptRows::claim(int64_t first, int64_t count, int64_t horizon) {
  std::vector<Claim> claims;
  for (int64_t wanted = first; wanted < first + count; ++wanted) {
    const Item& own = at(wanted);
    if (own.offset != kUnclaimed) continue;
    const int64_t left = std::min(horizon, batches_left_in_period(own));
    for (int64_t number = wanted;; number += at(number).to_next) {
      Item& item = at(number);
      const uint32_t later = item.batch - own.batch;
      if (later >= left || (later > 0 && bytes_ + item.bytes > limit_bytes_)) break;
      if (item.offset == kUnclaimed) {
        item.offset = kClaimed;
        bytes_ += item.bytes;
        claims.push_back({number, item.start, item.length, item.bytes, int64_t(item.key)});
      }
      if (item.to_next == 0) break;
    }
  }
  std::ranges::sort(claims, {}, [](const Claim& c) { return std::pair(c.unit, c.start); });
  return claims;
}

std::vector<KeptRows::Copy> KeptRows::keep(Numbers items, Numbers bytes) {
  require(bytes.size() == items.size());
  std::vector<Copy> copies;
  int64_t outside = 0;
  for (size_t i = 0; i < items.size(); outside += bytes[i++]) {
    if (items[i] < first_item_ || at(items[i]).offset != kClaimed) continue;
    Item& item = at(items[i]);
    Batch& batch = batches_[place_of_batch(item)];
    if (!grow(batch, bytes[i])) continue;
    bytes_ += bytes[i] - item.bytes;
    item.bytes = bytes[i];
    item.offset = batch.bytes - item.bytes;
    add_copies(item, outside, copies);
  }
  give_up(items);
  return copies;
}

void KeptRows::give_up(Numbers items) {
  for (const int64_t number : items) {
    if (number < first_item_ || at(number).offset != kClaimed) continue;
    at(number).offset = kUnclaimed;
    bytes_ -= at(number).bytes;
  }
}

bool KeptRows::sizes(int64_t first, std::span<int64_t> bytes) const {
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (at(first + i).offset < 0) return false;
    bytes[i] = at(first + i).bytes;
  }
  return true;
}

std::vector<KeptRows::Copy> KeptRows::locate(int64_t first, int64_t count) const {
  std::vector<Copy> copies;
  for (int64_t number = first, outside = 0; number < first + count; outside += at(number++).bytes) {
    require(at(number).offset >= 0);
    add_copies(at(number), outside, copies);
  }
  return copies;
}

void KeptRows::release(int64_t number) {
  const size_t place = number - first_batch_;
  Batch& batch = batches_.at(place);
  for (int64_t i = place ? batches_[place - 1].end : first_item_; i < batch.end; ++i) {
    Item& item = at(i);
    if (item.offset >= 0 || item.offset == kClaimed) bytes_ -= item.bytes;
    item.offset = kReleased;
  }
  free_pages_.insert(free_pages_.end(), batch.pages.begin(), batch.pages.end());
  batch = {.end = batch.end, .released = true};

  for (; !batches_.empty() && batches_.front().released; batches_.pop_front(), ++first_batch_) {
    for (; first_item_ < batches_.front().end; items_.pop_front(), ++first_item_) {
      if (items_.front().to_next == 0) last_item_.erase(items_.front().key);
    }
  }
}

int64_t KeptRows::batches_left_in_period(const Item& item) const {
  const auto phase = static_cast<int64_t>(item.key * kGoldenRatio * 0x1p-64 * period_);
  return period_ - (first_batch_ + place_of_batch(item) + phase) % period_;
}

bool KeptRows::grow(Batch& batch, int64_t bytes) {
  const size_t pages = (batch.bytes + bytes + page_bytes_ - 1) / page_bytes_;
  if (pages - batch.pages.size() > free_pages_.size() + page_count_ - pages_touched_) return false;
  while (batch.pages.size() < pages) {
    if (free_pages_.empty()) free_pages_.push_back(pages_touched_++);
    batch.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  batch.bytes += bytes;
  return true;
}

void KeptRows::add_copies(const Item& item, int64_t outside, std::vector<Copy>& copies) const {
  const Batch& batch = batches_[place_of_batch(item)];
  for (int64_t done = 0; done < item.bytes; done += copies.back().bytes) {
    const int64_t page = (item.offset + done) / page_bytes_;
    const int64_t within = (item.offset + done) % page_bytes_;
    const int64_t bytes = std::min(item.bytes - done, page_bytes_ - within);
    copies.push_back({outside + done, batch.pages[page] * page_bytes_ + within, bytes});
  }
}

}  // namespace fastread
