#include "engine/arrow_request.h"

#include <algorithm>
#include <stdexcept>

namespace fastread::arrow {
namespace {

constexpr size_t kMaxArrowRowsOnCaller = 1 << 16;
constexpr double kMaxArrowBytesOnCaller = 32 << 20;

struct View {
  static constexpr uint32_t kMostInline = 12;

  uint32_t length, prefix, buffer, offset;  // a short string takes the place of the last three
};

int64_t* allocate_offsets(Items& items) {
  auto* offsets = reinterpret_cast<int64_t*>(items.values.allocate(items.count + 1, 8));
  offsets[0] = 0;
  return offsets;
}

// A negative offset or code comes out too large.
uint64_t integer_at(const SharedBytes& bytes, uint64_t place, uint64_t width) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data.get() + place * width, width);
  return value;
}

}  // namespace

ColumnRequest::ColumnRequest(const std::shared_ptr<const Column>& column,
                             std::span<const int64_t> rows, std::span<std::byte> out)
    : Request({column, &column->blobs}),
      column_(*column),
      name_(column->name),
      items_(column->nodes.size()) {
  items_.at(0).values = SharedBytes::borrowing(out);
  const Node& root = column_.nodes.back();
  rows_.reserve(rows.size());
  for (const uint64_t row : rows) {
    if (row >= root.starts.back()) throw std::invalid_argument("a row is out of bounds");
    const Range next = locate(root, row);
    if (!rows_.empty() && rows_.back().array == next.array &&
        rows_.back().start + rows_.back().length == next.start) {
      ++rows_.back().length;
    } else {
      rows_.push_back(next);
    }
  }
}

bool ColumnRequest::is_quick() const {
  const Node& root = column_.nodes.back();
  uint64_t rows = 0;
  for (const Range& range : rows_) {
    if (root.arrays[range.array].data.codec != StoredBuffer::kNone) return false;
    rows += range.length;
  }
  return rows <= kMaxArrowRowsOnCaller &&
         rows * column_.stored_bytes <= kMaxArrowBytesOnCaller * root.starts.back();
}

Task ColumnRequest::read() { return take(column_.nodes.size() - 1, std::move(rows_)); }

Task ColumnRequest::take(size_t number, Ranges ranges) {
  const Node& node = column_.nodes[number];
  Items& items = items_[number];
  std::erase_if(ranges, [](const Range& range) { return !range.length; });
  bool has_nulls = false, has_validity = false;
  for (const auto [array, start, length] : ranges) {
    if (array == Range::kNulls) {
      has_nulls = true;
    } else {
      const uint64_t held = node.arrays[array].length;
      check(node, array, length <= held && start <= held - length, "a row runs past its values");
      has_validity |= node.arrays[array].validity.size > 0;
    }
    items.count = bytes_for(items.count + length, 1);
  }
  if (has_validity) co_await split_at_nulls(node, ranges);
  if (has_nulls || has_validity) {
    std::byte* flag = items.is_null.allocate(items.count);
    for (const Range& range : ranges) {
      flag = std::fill_n(flag, range.length, std::byte(range.array == Range::kNulls));
    }
  }

  if (node.encoding == Node::kBits) {
    co_await read_bits(node, &Array::data, ranges, items.values);
  } else if (node.encoding == Node::kFixed) {
    co_await read_fixed(node, ranges, 0, items.values);
  } else if (node.encoding == Node::kOffsets) {
    co_await follow_offsets(node, ranges, items);
  } else if (node.encoding == Node::kDictionary) {
    co_await follow_codes(node, ranges);
  } else if (node.encoding == Node::kViews) {
    co_await follow_views(node, ranges, items);
  } else if (node.encoding == Node::kGroups) {
    for (Range& range : ranges) {
      range = {range.array, range.start * node.width, bytes_for(range.length, node.width)};
    }
    for (const size_t child : node.children) co_await take(child, ranges);
  }
  if (node.children.empty()) counters().bytes_requested += items.values.size;
}

// Afterwards each range is all values, or all nulls.
Task ColumnRequest::split_at_nulls(const Node& node, Ranges& ranges) {
  SharedBytes is_valid;
  co_await read_bits(node, &Array::validity, ranges, is_valid);
  Ranges split;
  const std::byte* flags = is_valid.data.get();
  for (const Range& range : ranges) {
    for (uint64_t done = 0, length; done < range.length; done += length) {
      const bool valid = flags[done] == std::byte{1};
      length = std::find(flags + done, flags + range.length, std::byte(!valid)) - (flags + done);
      split.push_back({valid ? range.array : Range::kNulls, range.start + done, length});
    }
    flags += range.length;
  }
  ranges = std::move(split);
}

Task ColumnRequest::read_bits(const Node& node, StoredBuffer Array::* buffer, const Ranges& ranges,
                              SharedBytes& bits) {
  const auto is_stored = [&](const Range& range) {
    return range.array != Range::kNulls &&
           (buffer == &Array::data || node.arrays[range.array].validity.size > 0);
  };
  const auto bytes_of = [](const Range& range) { return (range.start % 8 + range.length + 7) / 8; };
  Gather gather(*this, column_);
  uint64_t size = 0, count = 0;
  for (const Range& range : ranges) {
    count += range.length;
    if (!is_stored(range)) continue;
    gather.add(node.arrays[range.array].*buffer, range.start / 8, bytes_of(range), size);
    size += bytes_of(range);
  }
  SharedBytes packed;
  co_await gather.copy_to(packed.allocate(size));

  const std::byte* from = packed.data.get();
  std::byte* to = bits.allocate(count);
  for (const Range& range : ranges) {
    if (!is_stored(range)) {
      to = std::fill_n(to, range.length, std::byte(range.array != Range::kNulls));
      continue;
    }
    for (uint64_t bit = range.start % 8; bit < range.start % 8 + range.length; ++bit) {
      *to++ = from[bit / 8] >> bit % 8 & std::byte{1};
    }
    from += bytes_of(range);
  }
}

// Each range is followed by `extra` more items.
Task ColumnRequest::read_fixed(const Node& node, const Ranges& ranges, uint64_t extra,
                               SharedBytes& values) {
  Gather gather(*this, column_);
  std::vector<std::pair<uint64_t, uint64_t>> zeros;
  uint64_t size = 0;
  for (const auto [array, start, length] : ranges) {
    const uint64_t bytes = bytes_for(length + extra, node.width);
    if (array == Range::kNulls) {
      zeros.emplace_back(size, bytes);
    } else {
      gather.add(node.arrays[array].data, start * node.width, bytes, size);
    }
    size += bytes;
  }
  std::byte* out = values.allocate(size);
  for (const auto& [target, bytes] : zeros) std::fill_n(out + target, bytes, std::byte{0});
  co_await gather.copy_to(out);
}

Task ColumnRequest::follow_offsets(const Node& node, const Ranges& ranges, Items& items) {
  SharedBytes stored;
  co_await read_fixed(node, ranges, 1, stored);
  const Node& child = column_.nodes[node.children[0]];
  int64_t* offset = allocate_offsets(items);
  Ranges within;
  within.reserve(ranges.size());
  uint64_t place = 0;
  for (const Range& range : ranges) {
    const uint64_t first = integer_at(stored, place++, node.width);
    uint64_t end = first;
    for (uint64_t i = 0; i < range.length; ++i, ++offset) {
      const uint64_t start = std::exchange(end, integer_at(stored, place++, node.width));
      check(node, range.array,
            start == end || (start < end && end <= child.arrays[range.array].length),
            "its offsets are out of order or out of bounds");
      offset[1] = bytes_for(offset[0] + (end - start), 1);
    }
    if (first < end) within.push_back({range.array, first, end - first});
  }
  co_await take(node.children[0], std::move(within));
}

Task ColumnRequest::follow_codes(const Node& node, const Ranges& ranges) {
  SharedBytes codes;
  co_await read_fixed(node, ranges, 0, codes);
  const Node& dictionary = column_.nodes[node.children[0]];
  Ranges entries;
  uint64_t place = 0;
  for (const Range& range : ranges) {
    if (range.array == Range::kNulls) {
      entries.push_back(range);
      place += range.length;
      continue;
    }
    const Array& array = node.arrays[range.array];
    const uint64_t first = dictionary.starts.at(array.first_child);
    const uint64_t size = dictionary.starts.at(array.end_child) - first;
    for (uint64_t i = 0; i < range.length; ++i) {
      const uint64_t code = integer_at(codes, place++, node.width);
      check(node, range.array, code < size, "a code is not in its dictionary");
      entries.push_back(locate(dictionary, first + code));
    }
  }
  co_await take(node.children[0], std::move(entries));
}

Task ColumnRequest::follow_views(const Node& node, const Ranges& ranges, Items& items) {
  SharedBytes stored;
  co_await read_fixed(node, ranges, 0, stored);
  const auto* views = reinterpret_cast<const View*>(stored.data.get());
  int64_t* offsets = allocate_offsets(items);
  Ranges within;
  uint64_t item = 0;
  for (const Range& range : ranges) {
    for (const uint64_t end = item + range.length; item < end; ++item) {
      const View& view = views[item];
      offsets[item + 1] = offsets[item] + view.length;
      if (view.length <= View::kMostInline) {
        within.push_back({Range::kNulls, 0, view.length});  // keeps its place
        continue;
      }
      const Array& array = node.arrays[range.array];
      check(node, range.array, view.buffer < array.end_child - array.first_child,
            "a view refers to no buffer");
      within.push_back({array.first_child + view.buffer, view.offset, view.length});
    }
  }
  co_await take(node.children[0], std::move(within));
  std::byte* strings = items_[node.children[0]].values.data.get();
  for (item = 0; item < items.count; ++item) {
    if (const uint32_t length = views[item].length; length <= View::kMostInline) {
      std::copy_n(stored.data.get() + item * sizeof(View) + sizeof length, length,
                  strings + offsets[item]);
    }
  }
}

ColumnRequest::Range ColumnRequest::locate(const Node& node, uint64_t item) {
  const uint64_t array = std::ranges::upper_bound(node.starts, item) - node.starts.begin() - 1;
  return {array, item - node.starts[array], 1};
}

void ColumnRequest::check(const Node& node, uint64_t array, bool is_sound,
                          const char* cause) const {
  if (!is_sound) throw column_.damage(cause, node.arrays[array].data);
}

}  // namespace fastread::arrow
