#include "engine/page_reading.h"

#include "codec/scratch.h"
#include "engine/cached_units.h"
#include "engine/page_listing.h"

namespace fastread {
namespace {

using page::DecodedPage;
using page::Input;
using page::PageMap;
using page::Range;

constexpr uint64_t kBytesCopiedPerSlice = 512;  // in the time that decoding one takes

CachedUnit unit_of(const PageColumn::Chunk& chunk, uint64_t offset, uint64_t bytes) {
  return {{chunk.stored.shard.id, offset}, {offset, bytes, chunk.blob}};
}

// The cache holds bytes, so a page goes in as the bytes of its struct.
void keep(ChunkCache& cache, ChunkCache::Key key, DecodedPage decoded) {
  const uint64_t bytes = decoded.body().size() + decoded.map->saved_bytes();
  const auto kept = std::make_shared<DecodedPage>(std::move(decoded));
  cache.insert(key, {kept, reinterpret_cast<const std::byte*>(kept.get())}, bytes);
}

const DecodedPage& as_page(const std::byte* cached) {
  return *reinterpret_cast<const DecodedPage*>(cached);
}

CachedUnit block_unit(const WantedPage& page, uint32_t block) {
  const Range stored = page.map().stored_block(block);
  return unit_of(page.chunk, page.place().offset + stored.begin, stored.size());
}

void keep_block(ChunkCache& cache, const WantedPage& page, uint32_t block, Input decoded) {
  if (decoded.size() > cache.budget()) return;
  const auto kept = std::make_shared_for_overwrite<std::byte[]>(decoded.size());
  std::ranges::copy(decoded, kept.get());
  cache.insert(block_unit(page, block).key, kept, decoded.size());
}

void check_rows(const WantedPage& page, const PageMap& map) {
  if (page.is_dictionary()) {
    if (page.slices().back().entries.begin < map.fields.entries) return;
    throw DecodeError("a page refers to a value that its dictionary does not have");
  }
  const PagePlace& place = page.place();
  const uint64_t count = page.table.places[page.number + 1].first - place.first;
  if (page.chunk.stored.format.type.is_list()
          ? map.rows_started() != count || map.continues_row() != place.continues_row
          : map.fields.entries != count) {
    throw DecodeError("the page does not hold the rows that the offset index counts");
  }
}

void explaining(const WantedPage& page, auto work) {
  page.chunk.stored.explaining(page.place().offset, work);
}

void locate(WantedPage& page, const std::shared_ptr<const PageMap>& map) {
  explaining(page, [&] {
    check_rows(page, *map);
    page.locate(map);
  });
}

void decode_slices(WantedPage& page, const DecodedPage& decoded) {
  locate(page, decoded.map);
  const page::Window all[] = {{0, decoded.body()}};
  explaining(page, [&] { page.decode(all); });
}

std::shared_ptr<const PageMap> kept_map(const WantedPage& page) {
  const auto* map = page.table.maps[page.number].get();
  return map ? *map : nullptr;
}

}  // namespace

WantedPage::WantedPage(const PageColumn::Chunk& in, uint32_t page, std::span<page::Slice> wanted)
    : PageSlices(wanted, page == in.stored.table.get()->dictionary()
                             ? in.stored.format.type.of_dictionary()
                             : in.stored.format.type),
      chunk(in),
      table(*in.stored.table.get()),
      number(page) {}

void WantedPage::add_runs(const page::Segment& segment, uint64_t target,
                          std::vector<Run>& runs) const {
  fastread::add_runs(runs, chunk.blob, place().offset + *segment.in_place, target,
                     segment.range.size());
}

// Ranges of some pages' bodies, which are gathered end to end in one buffer.
struct PageReading::BodyRanges {
  struct Copy {
    Range within_block;
    uint64_t target;
  };
  struct Block {
    const WantedPage* page;
    uint32_t number;
    size_t first_copy, end_copy;
  };
  struct Page {
    WantedPage* page;
    std::vector<Range> ranges;
    uint64_t target;
  };

  void add(WantedPage& page) {
    pages.push_back({&page, page.leave_in_place(), bytes});
    for (Range rest : pages.back().ranges) {
      while (rest.size() > 0) {
        const page::Segment segment = page.map().first_segment(rest);
        segment.in_place ? page.add_runs(segment, bytes, runs) : add_copy(page, segment);
        bytes += segment.range.size();
        rest.begin = segment.range.end;
      }
    }
  }

  void add_copy(const WantedPage& page, const page::Segment& segment) {
    if (blocks.empty() || blocks.back().page != &page || blocks.back().number != segment.block) {
      blocks.push_back({&page, segment.block, copies.size(), copies.size()});
    }
    const uint32_t start = page.map().decoded_block(segment.block).begin;
    copies.push_back({{segment.range.begin - start, segment.range.end - start}, bytes});
    ++blocks.back().end_copy;
  }

  std::vector<Page> pages;
  std::vector<Run> runs;
  std::vector<Block> blocks;
  std::vector<Copy> copies;
  uint64_t bytes = 0;
  std::unique_ptr<std::byte[]> buffer;
};

void PageReading::add(const PageColumn::Chunk& chunk, uint32_t page,
                      std::span<page::Slice> slices) {
  const PagePlace& place = pages_.emplace_back(chunk, page, slices).place();
  request_.fetch().depend_on(chunk.blob, place.offset, place.offset + place.bytes);
}

Task PageReading::read() {
  co_await read_pages(0);
  std::vector<Pages> by_chunk;
  for (WantedPage& page : pages_) {
    if (!page.needs_dictionary()) continue;
    if (page.table.places.back().bytes == 0) {
      explaining(page, [] { throw DecodeError("the page's dictionary is missing"); });
    }
    if (by_chunk.empty() || &by_chunk.back()[0]->chunk != &page.chunk) by_chunk.emplace_back();
    by_chunk.back().push_back(&page);
  }
  if (by_chunk.empty()) co_return;
  if (column_.keeps_dictionaries()) {
    co_await look_up_in_kept(by_chunk);
  } else {
    co_await look_up_in_part(by_chunk);
  }
}

Task PageReading::read_pages(size_t first) {
  Pages whole;
  BodyRanges ranges;
  for (size_t i = first; i < pages_.size(); ++i) {
    WantedPage& page = pages_[i];
    const auto map = kept_map(page);
    if (!map || !map->is_divisible()) {
      whole.push_back(&page);
      continue;
    }
    locate(page, map);
    ranges.add(page);
    if (ranges.bytes >= BatchState::kBufferBytes) {
      co_await read_ranges(ranges);
      ranges = {};
    }
  }
  if (ranges.bytes > 0) co_await read_ranges(ranges);
  if (!whole.empty()) co_await read_whole(whole);
}

Task PageReading::read_whole(const Pages& pages) {
  std::vector<CachedUnit> units;
  uint64_t use_bytes = 0;
  for (const WantedPage* page : pages) {
    units.push_back(unit_of(page->chunk, page->place().offset, page->place().bytes));
    use_bytes += page->slices().size() * (column_.row_bytes() + kBytesCopiedPerSlice);
  }
  co_await each_unit(
      request_, request_.runtime().cache, units, use_bytes,
      [&](size_t i, const std::byte* cached) { decode_slices(*pages[i], as_page(cached)); },
      [&](size_t i, Input stored) { use_whole(*pages[i], stored); });
}

void PageReading::use_whole(WantedPage& page, Input stored) {
  const ColumnChunk& chunk = page.chunk.stored;
  const auto role = page.is_dictionary() ? page::PageRole::kDictionary : page::PageRole::kData;
  auto decoded = decode_counted(request_, chunk, page.place(), stored, role, kept_map(page));
  decode_slices(page, decoded);
  chunk.shard.set_map(page.table, page.number, decoded.map);

  if (!request_.batch().caches) return;
  ChunkCache& cache = request_.runtime().cache;
  const PageMap& map = *decoded.map;
  if (!kept_map(page) || !map.is_divisible()) {
    return keep(cache, {chunk.shard.id, page.place().offset}, std::move(decoded));
  }
  for (uint32_t block = 0; block + 1 < map.snappy.blocks.size(); ++block) {
    const Range range = map.decoded_block(block);
    if (map.lies_in_place(range)) continue;
    keep_block(cache, page, block, decoded.body().subspan(range.begin, range.size()));
  }
}

Task PageReading::read_ranges(BodyRanges& ranges) {
  ranges.buffer = std::make_unique_for_overwrite<std::byte[]>(ranges.bytes);
  co_await request_.fetch().copy(std::move(ranges.runs), ranges.buffer.get());
  if (!ranges.blocks.empty()) co_await read_blocks(ranges);
  co_await request_.share(ranges.pages.size(), ranges.bytes, [&](size_t first, size_t end) {
    std::vector<page::Window> windows;
    for (const BodyRanges::Page& each : std::span(ranges.pages).subspan(first, end - first)) {
      windows.clear();
      const std::byte* next = ranges.buffer.get() + each.target;
      for (const Range range : each.ranges) {
        windows.push_back({range.begin, {std::exchange(next, next + range.size()), range.size()}});
      }
      explaining(*each.page, [&] { each.page->decode(windows); });
    }
  });
}

Task PageReading::read_blocks(BodyRanges& ranges) {
  ChunkCache& cache = request_.runtime().cache;
  std::vector<CachedUnit> units;
  for (const BodyRanges::Block& block : ranges.blocks) {
    units.push_back(block_unit(*block.page, block.number));
  }
  const auto use = [&](size_t i, const std::byte* decoded) {
    for (size_t copy = ranges.blocks[i].first_copy; copy < ranges.blocks[i].end_copy; ++copy) {
      const auto& [range, target] = ranges.copies[copy];
      std::memcpy(ranges.buffer.get() + target, decoded + range.begin, range.size());
    }
  };
  const auto decode = [&](size_t i, Input stored) {
    const BodyRanges::Block& block = ranges.blocks[i];
    codec::Scratch scratch;
    const auto decoded = scratch.get(block.page->map().decoded_block(block.number).size());
    // One that can't be kept is decoded only as far as it is needed: half way, on average.
    const bool fits = request_.batch().caches && decoded.size() <= cache.budget();
    const size_t wanted =
        fits ? decoded.size() : ranges.copies[block.end_copy - 1].within_block.end;
    const int64_t started = now_ns();
    explaining(*block.page, [&] { codec::decode_snappy_block(stored, decoded, wanted); });
    request_.counters().decode_ns += now_ns() - started;
    ++request_.counters().chunks_decoded;
    use(i, decoded.data());
    if (fits) keep_block(cache, *block.page, block.number, decoded);
  };
  co_await each_unit(request_, cache, units, ranges.bytes, use, decode);
}

Task PageReading::look_up_in_kept(const std::vector<Pages>& by_chunk) {
  ChunkCache& cache = request_.runtime().dictionaries;
  std::vector<CachedUnit> units;
  uint64_t use_bytes = 0;
  for (const Pages& pages : by_chunk) {
    const PagePlace& place = pages[0]->table.places.back();
    units.push_back(unit_of(pages[0]->chunk, place.offset, place.bytes));
    for (const WantedPage* page : pages) use_bytes += page->indices().size_bytes();
  }
  const auto use = [&](size_t i, const DecodedPage& dictionary) {
    for (WantedPage* page : by_chunk[i]) explaining(*page, [&] { page->look_up(dictionary); });
  };
  const auto decode = [&](size_t i, Input stored) {
    const WantedPage& page = *by_chunk[i][0];
    auto dictionary = decode_counted(request_, page.chunk.stored, page.table.places.back(), stored,
                                     page::PageRole::kKeptDictionary);
    use(i, dictionary);
    keep(cache, units[i].key, std::move(dictionary));
  };
  co_await each_unit(
      request_, cache, units, use_bytes,
      [&](size_t i, const std::byte* cached) { use(i, as_page(cached)); }, decode);
}

// Each slice has at most one value, and becomes a slice of its dictionary.
Task PageReading::look_up_in_part(const std::vector<Pages>& by_chunk) {
  const size_t first_dictionary = pages_.size();
  std::vector<std::vector<page::Slice>> looked_up;
  for (const Pages& pages : by_chunk) {
    std::vector<uint32_t> indices;
    for (const WantedPage* page : pages) {
      indices.insert(indices.end(), page->indices().begin(), page->indices().end());
    }
    std::ranges::sort(indices);
    indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
    auto& slices = looked_up.emplace_back();
    for (const uint32_t index : indices) slices.push_back({{index, index + 1}});
    add(pages[0]->chunk, pages[0]->table.dictionary(), slices);
  }
  co_await read_pages(first_dictionary);

  const auto index_of = [](const page::Slice& slice) { return slice.entries.begin; };
  for (size_t i = 0; i < by_chunk.size(); ++i) {
    for (const WantedPage* page : by_chunk[i]) {
      auto index = page->indices().begin();
      for (page::Slice& slice : page->slices()) {
        if (slice.values.size() == 0) continue;
        slice = *std::ranges::lower_bound(looked_up[i], *index++, {}, index_of);
      }
    }
  }
}

}  // namespace fastread
