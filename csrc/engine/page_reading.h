// Gets the values of slices of pages, with the least reading and decoding that each page allows.
//
// A page without a map, or one that can't be divided, is read and decoded whole. Of any other, only
// the bytes that the slices need are read, or the Snappy blocks that hold them. Slices that are in
// place are not read at all, so that the caller can copy them straight to the batch. No page or
// block is decoded twice.
//
// Ownership: it owns the pages and their values, and borrows the slices.
// Threads: its stages belong to the request.
#pragma once

#include <deque>

#include "decode/page/page_slices.h"
#include "engine/page_index.h"
#include "engine/request.h"

namespace fastread {

struct WantedPage : page::PageSlices {
  WantedPage(const PageColumn::Chunk& in, uint32_t page, std::span<page::Slice> wanted);

  static const WantedPage& of(const page::Slice& slice) {
    return static_cast<const WantedPage&>(*slice.page);
  }
  const PagePlace& place() const { return table.places[number]; }
  bool is_dictionary() const { return number == table.dictionary(); }

  // Adds runs that copy a segment which is in place to `target`.
  void add_runs(const page::Segment& segment, uint64_t target, std::vector<Run>& runs) const;

  const PageColumn::Chunk& chunk;
  const PageTable& table;
  const uint32_t number;
};

class PageReading {
 public:
  PageReading(Request& request, const PageColumn& column) : request_(request), column_(column) {}

  // A chunk's pages are added together, and each once.
  void add(const PageColumn::Chunk& chunk, uint32_t page, std::span<page::Slice> slices);
  Task read();

 private:
  using Pages = std::vector<WantedPage*>;
  struct BodyRanges;

  Task read_pages(size_t first);
  Task read_whole(const Pages& pages);
  void use_whole(WantedPage& page, page::Input stored);
  Task read_ranges(BodyRanges& ranges);
  Task read_blocks(BodyRanges& ranges);
  Task look_up_in_kept(const std::vector<Pages>& by_chunk);
  Task look_up_in_part(const std::vector<Pages>& by_chunk);

  Request& request_;
  const PageColumn& column_;
  std::deque<WantedPage> pages_;
};

}  // namespace fastread
