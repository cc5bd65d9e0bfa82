#include "decode/page/page_map.h"

#include <algorithm>
#include <ranges>

namespace fastread::page {

using codec::kSnappyBlockBytes;

std::pair<Mark, Mark> PageMap::marks_around(Range wanted, const ColumnType& type) const {
  const uint32_t start = marks.front().offset;
  if (fields.encoding == Encoding::kPlain && type.is_boolean) {
    return {{wanted.begin / 8 * 8, start + wanted.begin / 8},
            {wanted.end, start + (wanted.end + 7) / 8}};
  }
  if (fields.encoding == Encoding::kPlain && !type.is_byte_array()) {
    return {{wanted.begin, start + wanted.begin * type.value_bytes},
            {wanted.end, start + wanted.end * type.value_bytes}};
  }
  const auto from = std::ranges::upper_bound(marks, wanted.begin, {}, &Mark::value) - 1;
  return {*from, *std::ranges::lower_bound(from, marks.end(), wanted.end, {}, &Mark::value)};
}

Segment PageMap::first_segment(Range range) const {
  if (!fields.is_compressed) return {range, 0, fields.stored_at + range.begin};
  const uint32_t block = range.begin / kSnappyBlockBytes;
  range.end = std::min(range.end, decoded_block(block).end);
  const auto& literals = snappy.literals;
  const auto after =
      std::ranges::upper_bound(literals, range.begin, {}, &codec::SnappyIndex::Literal::decoded);
  if (after == literals.begin() || range.end > after[-1].decoded + after[-1].bytes) {
    return {range, block, std::nullopt};
  }
  return {range, block, fields.stored_at + after[-1].stored + (range.begin - after[-1].decoded)};
}

bool PageMap::lies_in_place(Range range) const {
  while (range.size() > 0) {
    const Segment segment = first_segment(range);
    if (!segment.in_place) return false;
    range.begin = segment.range.end;
  }
  return true;
}

Range PageMap::decoded_block(uint32_t block) const {
  return {block * kSnappyBlockBytes, std::min((block + 1) * kSnappyBlockBytes, fields.body_bytes)};
}

Range PageMap::stored_block(uint32_t block) const {
  return {fields.stored_at + snappy.blocks[block], fields.stored_at + snappy.blocks[block + 1]};
}

size_t PageMap::saved_bytes() const {
  size_t bytes = 0;
  each_member(*this, [&]<class Member>(const Member& member) {
    if constexpr (std::ranges::range<Member>) {
      bytes += sizeof(uint32_t) + std::span(member).size_bytes();
    } else {
      bytes += sizeof member;
    }
  });
  return bytes;
}

}  // namespace fastread::page
