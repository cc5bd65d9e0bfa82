// The parts of one page that a batch wants, and their decoding. Whatever the page's encoding, the
// values come out as PLAIN has them: a byte array after its length. A boolean takes a byte.
//
// Ownership: PageSlices borrows its slices, and owns what it decodes.
// Threads: one at a time. What fails throws DecodeError.
#pragma once

#include "decode/page/page_decoder.h"

namespace fastread::page {

class PageSlices;

// What one page has of one row.
struct Slice {
  // The entries. For a list, which only the map can find, `begin` is at first its place in
  // PageMap::row_starts.
  Range entries;
  Range values = {};
  Mark from = {}, to = {};
  // Whether the body from `from` to `to` is the values, and the file has it as it is.
  bool is_in_place = false;
  const PageSlices* page = nullptr;
  size_t levels_at = 0, plain_at = 0, plain_bytes = 0;

  // Null if every entry is a value.
  const uint8_t* levels() const;
  // Unless it is in place.
  Input plain() const;
};

// Bytes of a page's body, from `offset` on.
struct Window {
  uint32_t offset;
  Input bytes;
};

class PageSlices {
 public:
  // `slices` ascend and don't overlap.
  PageSlices(std::span<Slice> slices, const ColumnType& type) : slices_(slices), type_(type) {}

  std::span<Slice> slices() const { return slices_; }
  const PageMap& map() const { return *map_; }

  // Finds each slice's values, and the bytes that hold them.
  void locate(std::shared_ptr<const PageMap> map);
  // Notes the slices that are in place, and returns the bytes that the others need, in order.
  std::vector<Range> leave_in_place();
  // `windows` are in order, and each of those slices lies in one of them.
  void decode(std::span<const Window> windows);

  // Whether decode() has given indices() in place of values.
  bool needs_dictionary() const { return !indices_.empty(); }
  std::span<const uint32_t> indices() const { return indices_; }
  void look_up(const DecodedPage& kept_dictionary);

 private:
  friend struct Slice;

  void copy_plain(const Slice& slice, Input bytes, Mark& next);
  void join_streams(const Slice& slice, Input bytes);
  std::byte* extend(size_t bytes);

  const std::span<Slice> slices_;
  const ColumnType type_;
  std::shared_ptr<const PageMap> map_;
  std::vector<uint8_t> levels_;
  std::vector<std::byte> plain_;
  std::vector<uint32_t> indices_;
};

inline const uint8_t* Slice::levels() const {
  return values.size() == entries.size() ? nullptr : page->levels_.data() + levels_at;
}

inline Input Slice::plain() const { return Input(page->plain_).subspan(plain_at, plain_bytes); }

}  // namespace fastread::page
