#include "engine/page_request.h"

#include "engine/page_listing.h"

namespace fastread {
namespace {

using page::Slice;

constexpr size_t kMaxRowsOnCaller = 1 << 14;
constexpr uint64_t kMaxPageBytesOnCaller = 32 << 20;
constexpr uint64_t kBytesCopiedPerRow = 128;         // in the time that placing one takes
constexpr uint32_t kLengthBytes = sizeof(uint32_t);  // before each byte array

const ColumnShard& shard_of(const Slice& slice) { return WantedPage::of(slice).chunk.stored.shard; }

uint8_t depth_of(const Slice& slice, size_t entry) {
  const std::vector<uint8_t>& depths = shard_of(slice).depths;
  return slice.levels() ? depths[slice.levels()[entry]] : depths.back();
}

}  // namespace

PageRequest::PageRequest(const std::shared_ptr<const PageColumn>& column,
                         std::span<const int64_t> rows, std::span<std::byte> out, bool allows_nulls)
    : Request({column, &column->blobs()}),
      column_(*column),
      name_(column->name),
      allows_nulls_(allows_nulls),
      rows_(rows.begin(), rows.end()) {
  if (!rows_.empty() && std::ranges::max(rows_) >= column_.rows()) {
    throw std::invalid_argument("a row is out of bounds");
  }
  result_.values = SharedBytes::borrowing(out);
}

bool PageRequest::is_quick() const {
  const auto is_listed = [&](uint64_t row) {
    return column_.chunk(column_.chunk_of(row)).stored.table.get();
  };
  return rows_.size() <= kMaxRowsOnCaller &&
         rows_.size() * column_.row_bytes() <= kMaxPageBytesOnCaller &&
         std::ranges::all_of(rows_, is_listed);
}

Task PageRequest::read() {
  sort_rows();
  if (const auto unlisted = unlisted_chunks(); !unlisted.empty()) {
    co_await list_pages(*this, unlisted);
    if (stopped()) co_return;
  }
  PageReading reading(*this, column_);
  find_slices(reading);
  co_await reading.read();

  std::vector<Run> in_place = measure();
  allocate();
  uint64_t bytes = targets_.back() + places_.size() * kBytesCopiedPerRow;
  for (const Run& run : in_place) bytes -= run.bytes;
  co_await share(places_.size(), bytes, [&](size_t first, size_t end) {
    for (size_t position = first; position < end; ++position) write_row(position);
  });
  co_await fetch().copy(std::move(in_place), result_.values.data.get());
  counters().bytes_requested += targets_.back();
}

void PageRequest::sort_rows() {
  std::vector<std::pair<uint64_t, size_t>> sorted(rows_.size());
  for (size_t position = 0; position < rows_.size(); ++position) {
    sorted[position] = {rows_[position], position};
  }
  if (!std::ranges::is_sorted(rows_)) std::ranges::sort(sorted, {}, [](auto p) { return p.first; });
  rows_.clear();
  places_.resize(sorted.size());
  for (const auto& [row, position] : sorted) {
    if (rows_.empty() || rows_.back() != row) rows_.push_back(row);
    places_[position] = rows_.size() - 1;
  }
}

std::vector<PageColumn::Chunk> PageRequest::unlisted_chunks() const {
  std::vector<PageColumn::Chunk> unlisted;
  for (auto row = rows_.begin(); row != rows_.end();) {
    const size_t number = column_.chunk_of(*row);
    if (!column_.chunk(number).stored.table.get()) unlisted.push_back(column_.chunk(number));
    row = std::lower_bound(row, rows_.end(), column_.first_row(number + 1));
  }
  return unlisted;
}

void PageRequest::find_slices(PageReading& reading) {
  struct Start {
    size_t chunk;
    uint32_t page;
    size_t slice;
  };
  std::vector<Start> starts;
  const page::ColumnType& type = column_.type();
  slices_.reserve(rows_.size());
  first_slices_.reserve(rows_.size() + 1);
  size_t chunk = 0;
  for (const uint64_t row : rows_) {
    first_slices_.push_back(slices_.size());
    if (row >= column_.first_row(chunk + 1)) chunk = column_.chunk_of(row);
    const std::span places(column_.chunk(chunk).stored.table.get()->places);
    const uint64_t first = (row - column_.first_row(chunk)) * std::max(type.row_entries, 1u);
    const uint64_t end = first + std::max(type.row_entries, 1u);

    uint32_t page = !starts.empty() && starts.back().chunk == chunk ? starts.back().page : 0;
    if (places[page + 1].first <= first) {
      page = std::ranges::upper_bound(places, first, {}, &PagePlace::first) - places.begin() - 1;
    }
    const auto add = [&](uint64_t from, uint64_t to) {
      if (starts.empty() || starts.back().chunk != chunk || starts.back().page != page) {
        starts.push_back({chunk, page, slices_.size()});
      }
      slices_.push_back({{static_cast<uint32_t>(from), static_cast<uint32_t>(to)}});
    };
    if (type.is_list()) {
      add(first - places[page].first + 1, 0);
      while (places[++page].continues_row && places[page].first == end) add(0, 0);
    } else {
      for (; places[page].first < end; ++page) {
        const uint64_t before = places[page].first;
        add(std::max(first, before) - before, std::min(end, places[page + 1].first) - before);
      }
    }
  }
  first_slices_.push_back(slices_.size());
  starts.push_back({0, 0, slices_.size()});
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const auto [number, page, first] = starts[i];
    reading.add(column_.chunk(number), page, {&slices_[first], starts[i + 1].slice - first});
  }
}

std::span<const Slice> PageRequest::slices_at(size_t position) const {
  const size_t place = places_[position];
  return {slices_.data() + first_slices_[place], slices_.data() + first_slices_[place + 1]};
}

// Finds where each row goes. Returns the runs of the slices that are in place.
std::vector<Run> PageRequest::measure() {
  const page::ColumnType& type = column_.type();
  const uint32_t length_bytes = type.is_byte_array() ? kLengthBytes : 0;
  std::vector<Run> runs;
  runs.reserve(slices_.size());
  std::vector<int64_t>& item_offsets = result_.item_offsets;
  item_offsets.assign(places_.size() + 1, 0);
  targets_.assign(places_.size() + 1, 0);
  uint64_t items = 0, target = 0;
  for (size_t position = 0; position < places_.size(); ++position) {
    for (const Slice& slice : slices_at(position)) {
      const WantedPage& page = WantedPage::of(slice);
      uint64_t count = slice.entries.size();
      for (size_t entry = 0; slice.levels() && entry < slice.entries.size(); ++entry) {
        count -= depth_of(slice, entry) < column_.item_depth;
      }
      const uint64_t nulls = count - slice.values.size();
      if (nulls && !allows_nulls_) {
        throw ReadError("the page holds a null, though the footer says that there is none",
                        shard_of(slice).blob->name(), page.place().offset);
      }
      const uint32_t begin = slice.from.offset + length_bytes;
      for (page::Range rest{begin, slice.to.offset}; slice.is_in_place && rest.size() > 0;) {
        const page::Segment segment = page.map().first_segment(rest);
        page.add_runs(segment, target + (rest.begin - begin), runs);
        rest.begin = segment.range.end;
      }
      items += count;
      target += slice.plain_bytes - slice.values.size() * length_bytes + nulls * type.value_bytes;
    }
    item_offsets[position + 1] = items;
    targets_[position + 1] = target;
  }
  return runs;
}

void PageRequest::allocate() {
  const uint64_t items = result_.item_offsets.back();
  result_.values.allocate(targets_.back());
  if (column_.type().is_byte_array()) result_.byte_offsets.resize(items + 1);
  if (allows_nulls_) {
    result_.row_depths.resize(places_.size());
    result_.item_depths.resize(items);
  }
}

// Writes all but the values that are in place.
void PageRequest::write_row(size_t position) {
  const page::ColumnType& type = column_.type();
  std::byte* out = result_.values.data.get() + targets_[position];
  size_t item = result_.item_offsets[position];
  if (allows_nulls_) result_.row_depths[position] = depth_of(slices_at(position)[0], 0);

  for (const Slice& slice : slices_at(position)) {
    const uint8_t value_depth = shard_of(slice).depths.back();
    if (slice.is_in_place || (!slice.levels() && !type.is_byte_array())) {
      if (!slice.is_in_place) std::ranges::copy(slice.plain(), out);
      out += slice.plain_bytes - (type.is_byte_array() ? kLengthBytes : 0);
      if (allows_nulls_) std::fill_n(&result_.item_depths[item], slice.values.size(), value_depth);
      item += slice.values.size();
      if (type.is_byte_array()) result_.byte_offsets[item] = out - result_.values.data.get();
      continue;
    }
    codec::Cursor plain(slice.plain(), "page");
    for (size_t entry = 0; entry < slice.entries.size(); ++entry) {
      const uint8_t depth = depth_of(slice, entry);
      if (depth < column_.item_depth) continue;
      if (depth == value_depth) {
        const uint32_t bytes =
            type.is_byte_array() ? plain.little_endian<uint32_t>() : type.value_bytes;
        out = std::ranges::copy(plain.take(bytes), out).out;
      } else {
        out = std::fill_n(out, type.value_bytes, std::byte{0});
      }
      if (allows_nulls_) result_.item_depths[item] = depth;
      ++item;
      if (type.is_byte_array()) result_.byte_offsets[item] = out - result_.values.data.get();
    }
  }
}

}  // namespace fastread
