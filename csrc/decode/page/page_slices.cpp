#include "decode/page/page_slices.h"

namespace fastread::page {
namespace {

using codec::Cursor;

void skip_byte_arrays(Cursor& cursor, uint32_t count) {
  while (count-- > 0) cursor.skip(cursor.little_endian<uint32_t>());
}

void gather(std::span<const uint32_t> indices, const std::byte* values, size_t width,
            std::byte* out) {
  // With its size a constant, a small memcpy is one instruction.
  const auto copy = [&](auto bytes) {
    for (size_t i = 0; i < indices.size(); ++i) {
      std::memcpy(out + i * bytes, values + size_t{indices[i]} * bytes, bytes);
    }
  };
  if (width == 4) return copy(std::integral_constant<size_t, 4>{});
  if (width == 8) return copy(std::integral_constant<size_t, 8>{});
  copy(width);
}

}  // namespace

void PageSlices::locate(std::shared_ptr<const PageMap> map) {
  map_ = std::move(map);
  const uint8_t highest = type_.max_definition;
  Hybrid definition = levels_in(map_->definition_levels, highest);
  uint32_t entry = 0, value = 0;
  for (Slice& slice : slices_) {
    Range& entries = slice.entries;
    if (type_.is_list()) {
      entries = {map_->row_starts[entries.begin], map_->row_starts[entries.begin + 1]};
    }
    slice.page = this;
    slice.values = entries;
    if (!map_->definition_levels.empty()) {
      value += definition.count_highest(entries.begin - entry, highest);
      slice.values = {value, value};
      slice.values.end += Hybrid(definition).count_highest(entries.size(), highest);
      if (slice.values.size() < entries.size()) {
        slice.levels_at = levels_.size();
        levels_.resize(levels_.size() + entries.size());
        definition.read(entries.size(), levels_.data() + slice.levels_at);
      } else {
        definition.skip(entries.size());
      }
      entry = entries.end, value = slice.values.end;
    }
    if (slice.values.size() > 0) {
      std::tie(slice.from, slice.to) = map_->marks_around(slice.values, type_);
    }
  }
}

std::vector<Range> PageSlices::leave_in_place() {
  const bool is_plain = map_->fields.encoding == Encoding::kPlain && !type_.is_boolean;
  std::vector<Range> needed;
  for (Slice& slice : slices_) {
    if (slice.values.size() == 0) continue;
    const Range bytes{slice.from.offset, slice.to.offset};
    const uint32_t marked = slice.to.value - slice.from.value;
    const bool is_bare = marked == slice.entries.size() && (marked == 1 || !type_.is_byte_array());
    slice.is_in_place = is_plain && is_bare && !slice.levels() && map_->lies_in_place(bytes);
    if (slice.is_in_place) {
      slice.plain_bytes = bytes.size();
    } else if (!needed.empty() && bytes.begin <= needed.back().end) {
      needed.back().end = bytes.end;
    } else {
      needed.push_back(bytes);
    }
  }
  return needed;
}

void PageSlices::decode(std::span<const Window> windows) {
  const Encoding encoding = map_->fields.encoding;
  std::optional<Hybrid> numbers;
  Mark next{};  // where decoding stands, so that slices between two marks take one pass
  for (Slice& slice : slices_) {
    if (slice.is_in_place || slice.values.size() == 0) continue;
    while (windows[0].offset + windows[0].bytes.size() < slice.to.offset) {
      windows = windows.subspan(1);
    }
    const bool restarts = slice.from.value >= next.value || !type_.is_byte_array();
    const auto from = [&](Mark mark) {
      return windows[0].bytes.subspan(mark.offset - windows[0].offset);
    };
    slice.plain_at = plain_.size();
    if (encoding == Encoding::kPlain) {
      if (restarts) next = slice.from;
      copy_plain(slice, from(next), next);
    } else if (encoding == Encoding::kByteStreamSplit) {
      join_streams(slice, from(slice.from));
    } else {
      if (slice.from.value >= next.value) {
        next = slice.from;
        numbers.emplace(from(next), map_->fields.index_bits);
      }
      const uint32_t count = slice.values.size();
      numbers->skip(slice.values.begin - next.value);
      next.value = slice.values.end;
      if (encoding == Encoding::kDictionary) {
        indices_.resize(indices_.size() + count);
        numbers->read(count, indices_.data() + indices_.size() - count);
      } else {
        numbers->read(count, reinterpret_cast<bool*>(extend(count)));
      }
    }
    slice.plain_bytes = plain_.size() - slice.plain_at;
  }
}

// `bytes` start at `next`, which moves past the slice if the values are byte arrays.
void PageSlices::copy_plain(const Slice& slice, Input bytes, Mark& next) {
  const uint32_t skipped = slice.values.begin - next.value, count = slice.values.size();
  if (type_.is_boolean) {
    std::byte* const out = extend(count);
    for (uint32_t i = 0, bit = skipped; i < count; ++i, ++bit) {
      out[i] = bytes[bit / 8] >> bit % 8 & std::byte{1};
    }
    return;
  }
  Input wanted = bytes.first(slice.to.offset - next.offset);
  if (type_.is_byte_array()) {
    Cursor cursor(wanted, "page");
    skip_byte_arrays(cursor, skipped);
    wanted = cursor.rest();
    skip_byte_arrays(cursor, count);
    wanted = wanted.first(wanted.size() - cursor.rest().size());
    next = {slice.values.end, slice.to.offset - static_cast<uint32_t>(cursor.rest().size())};
  }
  plain_.insert(plain_.end(), wanted.begin(), wanted.end());
}

void PageSlices::join_streams(const Slice& slice, Input bytes) {
  const size_t width = type_.value_bytes, count = slice.values.size();
  std::byte* const out = extend(count * width);
  for (size_t stream = 0; stream < width; ++stream) {
    const Input from = bytes.subspan(stream * map_->values() + slice.values.begin, count);
    for (size_t i = 0; i < count; ++i) out[i * width + stream] = from[i];
  }
}

void PageSlices::look_up(const DecodedPage& dictionary) {
  const std::vector<Mark>& marks = dictionary.map->marks;
  if (std::ranges::max(indices_) >= dictionary.map->values()) {
    throw DecodeError("a page refers to a value that its dictionary does not have");
  }
  const Input body = dictionary.body();
  std::span<const uint32_t> rest = indices_;
  for (Slice& slice : slices_) {
    const auto indices = rest.first(slice.values.size());
    rest = rest.subspan(indices.size());
    slice.plain_at = plain_.size();
    if (type_.is_byte_array()) {
      for (const uint32_t index : indices) {
        plain_.insert(plain_.end(), body.begin() + marks[index].offset,
                      body.begin() + marks[index + 1].offset);
      }
    } else {
      gather(indices, body.data(), type_.value_bytes, extend(indices.size() * type_.value_bytes));
    }
    slice.plain_bytes = plain_.size() - slice.plain_at;
  }
  indices_ = {};
}

std::byte* PageSlices::extend(size_t bytes) {
  plain_.resize(plain_.size() + bytes);
  return plain_.data() + plain_.size() - bytes;
}

}  // namespace fastread::page
