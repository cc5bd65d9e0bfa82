// Where each row of a page lies, so that it can be read without the others. It takes three steps:
// from a row to its values, from those to bytes of the *body*, which is what the page decompresses
// to, and from there to bytes of the file.
//
// Plain values, which are immutable once they are made; any thread may use them.
#pragma once

#include "codec/snappy.h"
#include "decode/page/hybrid.h"
#include "decode/page/metadata.h"

namespace fastread::page {

// How one column of one file is stored. Each value, null and empty list is an *entry*.
struct ColumnType {
  static constexpr uint32_t kVaries = 0;

  uint32_t value_bytes = kVaries;  // a boolean is decoded to one
  bool is_boolean = false;
  uint32_t row_entries = 1;  // more for a fixed-size list
  uint8_t max_definition = 0, max_repetition = 0;

  bool is_byte_array() const { return value_bytes == kVaries; }
  bool is_list() const { return row_entries == kVaries; }
  ColumnType of_dictionary() const { return {value_bytes, is_boolean}; }
};

struct Range {
  uint32_t begin = 0, end = 0;

  uint32_t size() const { return end - begin; }
};

// Decoding can start at this value, which is at this byte of the body.
struct Mark {
  uint32_t value, offset;
};

// Bytes of the body that lie in one block.
struct Segment {
  Range range;
  uint32_t block;
  // Where they lie in the page, if they are stored as they are.
  std::optional<uint32_t> in_place;
};

struct PageMap {
  struct Fields {
    uint32_t entries;
    Encoding encoding;  // kPlainDictionary does not occur
    uint32_t index_bits;
    uint32_t body_bytes;
    uint32_t stored_at;  // where the stored body starts in the page
    uint32_t is_compressed;
  } fields{};

  // For lists: 0, each entry that starts a row, and the number of entries. So the first range is
  // the rest of an earlier page's row.
  std::vector<uint32_t> row_starts;
  // As they are stored; empty if every entry is a value.
  std::vector<std::byte> definition_levels;
  // In order. The first and the last are the two ends of the values.
  std::vector<Mark> marks;
  codec::SnappyIndex snappy;

  uint32_t values() const { return marks.back().value; }
  uint32_t rows_started() const { return row_starts.size() - 2; }
  bool continues_row() const { return row_starts[1] > 0; }

  // The marks from which, and up to which, the body must be decoded to get these values.
  std::pair<Mark, Mark> marks_around(Range values, const ColumnType& type) const;

  // Whether a part of the body can be had without the rest. The three below need that.
  bool is_divisible() const {
    const bool is_split = fields.encoding == Encoding::kByteStreamSplit;
    return !is_split && (!fields.is_compressed || !snappy.blocks.empty());
  }
  // The start of `range`, as far as it is alike. Call it again for what is left.
  Segment first_segment(Range range) const;
  bool lies_in_place(Range range) const;
  // A block's bytes in the body, and in the page.
  Range decoded_block(uint32_t block) const;
  Range stored_block(uint32_t block) const;

  // Calls `use` for each member, as saving and loading need.
  static void each_member(auto& map, auto use) {
    use(map.fields), use(map.row_starts), use(map.definition_levels), use(map.marks);
    use(map.snappy.blocks), use(map.snappy.literals);
  }
  size_t saved_bytes() const;
};

inline Hybrid levels_in(Input stored, uint8_t highest) {
  return {stored, static_cast<unsigned>(std::bit_width(highest))};
}

}  // namespace fastread::page
