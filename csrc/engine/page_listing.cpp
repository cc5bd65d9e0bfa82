#include "engine/page_listing.h"

#include <deque>
#include <list>

namespace fastread {
namespace {

using page::Input;

// Nearly every header fits the first, statistics and all. pyarrow gives up at the second.
constexpr uint64_t kHeaderBytes = 4 << 10;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
// What all the walks together read in one round, where they read whole pages.
constexpr uint64_t kRoundBytes = 32 << 20;

std::vector<PagePlace> places_in_index(const ColumnChunk& chunk, Input index) {
  const page::ChunkFormat& format = chunk.format;
  const uint64_t scale = std::max(format.type.row_entries, 1u);
  std::vector<PagePlace> places;
  uint64_t end = chunk.offset, row = 0;
  for (const auto& [in_file, bytes, first_row] : page::parse_offset_index(index)) {
    const uint64_t offset = chunk.shard.start + in_file;
    if (offset < end || offset > chunk.end || bytes > chunk.end - offset || first_row < row ||
        first_row > (places.empty() ? 0 : format.rows)) {
      throw DecodeError("the offset index is damaged");
    }
    places.push_back({.offset = offset, .bytes = bytes, .first = first_row * scale});
    end = offset + bytes, row = first_row;
  }
  if (places.empty()) throw DecodeError("the offset index lists no pages");
  const auto before = static_cast<uint32_t>(places[0].offset - chunk.offset);
  places.push_back({.offset = chunk.offset, .bytes = before, .first = format.rows * scale});
  return places;
}

// Goes from one page header of a chunk to the next.
//
// Only the pages themselves tell how many rows of a list they hold. And over a network, reading on
// through many pages at once is quicker than a round trip for each. Either way, the pages that have
// been read are mapped too.
class Walk {
 public:
  struct Page {
    const ColumnChunk* chunk;
    PagePlace place;
    bool is_mapped = false;
    std::shared_ptr<const page::PageMap> map = nullptr;  // if it is worth keeping
    uint32_t rows_started = 0;
  };
  using Unmapped = std::pair<Page*, Input>;

  Walk(const PageColumn::Chunk& chunk, const Profile& profile)
      : chunk_(chunk.stored), blob_(chunk.blob), profile_(profile), next_(chunk_.offset) {}

  bool is_done() const { return entries_ >= chunk_.format.entries; }

  // Adds the runs that it wants next, which go to `target`, and returns their size. `share` is its
  // part of the round.
  uint64_t plan(uint64_t share, uint64_t target, std::vector<Run>& runs) const {
    const uint64_t page_bytes = pages_.empty() ? share : pages_.back().place.bytes;
    const bool reads_on = is_list() || (profile_.may_block && 2 * page_bytes <= share);
    const uint64_t least = std::max(needed_bytes_, profile_.gap_bytes);
    const uint64_t bytes = std::min(std::max(least, reads_on ? share : 0), chunk_.end - next_);
    add_runs(runs, blob_, next_, target, bytes);
    return bytes;
  }

  // Takes the bytes that were planned.
  void advance(Input bytes, std::vector<Unmapped>& unmapped) {
    const uint64_t first = next_;
    needed_bytes_ = kHeaderBytes;
    while (!is_done() && next_ - first <= bytes.size()) {
      const Input rest = bytes.subspan(next_ - first);
      if (!chunk_.explaining(next_, [&] { return step(rest, unmapped); })) break;
    }
  }

  void finish() {
    const page::ChunkFormat& format = chunk_.format;
    std::vector<PagePlace> places;
    uint64_t rows = 0;
    for (const Page& page : pages_) {
      places.push_back(page.place);
      if (is_list()) places.back().first = std::exchange(rows, rows + page.rows_started);
    }
    if (entries_ != format.entries || (is_list() && rows != format.rows) ||
        places[0].continues_row) {
      throw ReadError("the pages do not hold the rows that the footer counts",
                      chunk_.shard.blob->name(), chunk_.offset);
    }
    dictionary_.first = is_list() ? rows : entries_;
    places.push_back(dictionary_);
    chunk_.shard.set_table(chunk_, std::move(places));
    for (uint32_t number = 0; number < pages_.size(); ++number) {
      if (pages_[number].is_mapped) {
        chunk_.shard.set_map(*chunk_.table.get(), number, pages_[number].map);
      }
    }
  }

 private:
  bool is_list() const { return chunk_.format.type.is_list(); }

  // Moves past the page with which `bytes` start. False if that takes more bytes.
  bool step(Input bytes, std::vector<Unmapped>& unmapped) {
    const uint64_t left = chunk_.end - next_;
    page::Header header;
    try {
      header = page::parse_header(bytes);
    } catch (const codec::CutShort&) {
      if (bytes.size() >= std::min(left, kMaxHeaderBytes)) throw;
      needed_bytes_ = std::clamp<uint64_t>(4 * bytes.size(), kHeaderBytes, kMaxHeaderBytes);
      return false;
    }
    const PagePlace place{next_, header.bytes + header.stored_bytes, false, entries_};
    if (place.bytes > left) throw DecodeError("the page runs past the end of its column chunk");
    if (header.is_data() && header.entries > 0) {
      const bool is_whole = place.bytes <= bytes.size();
      if (is_list() && !is_whole) {
        needed_bytes_ = place.bytes + kHeaderBytes;
        return false;
      }
      pages_.push_back({&chunk_, place});
      entries_ += header.entries;
      if (is_list() || (is_whole && profile_.may_block && can_be_divided())) {
        unmapped.emplace_back(&pages_.back(), bytes.first(place.bytes));
      }
    } else if (header.type == page::Header::kDictionary) {
      if (dictionary_.bytes) throw DecodeError("the column chunk has two dictionaries");
      dictionary_ = place;
    }
    next_ += place.bytes;
    return true;
  }

  bool can_be_divided() const {
    const page::Compression compression = chunk_.format.compression;
    return compression == page::Compression::kNone || compression == page::Compression::kSnappy;
  }

  const ColumnChunk& chunk_;
  const uint32_t blob_;
  const Profile& profile_;
  uint64_t next_;
  uint64_t needed_bytes_ = kHeaderBytes;
  uint64_t entries_ = 0;
  std::deque<Page> pages_;
  PagePlace dictionary_;
};

void map_page(Request& request, Walk::Page& page, Input stored) {
  const bool is_list = page.chunk->format.type.is_list();
  try {
    const auto map =
        decode_counted(request, *page.chunk, page.place, stored, page::PageRole::kData).map;
    if (is_list) page.rows_started = map->rows_started();
    page.place.continues_row = is_list && map->continues_row();
    page.map = is_worth_keeping(*map, page.place) ? map : nullptr;
    page.is_mapped = true;
  } catch (const ReadError&) {
    if (is_list) throw;  // otherwise it spoils only its own rows, when they are read
  }
}

Task walk_one_round(Request& request, std::list<Walk>& walks) {
  std::vector<Run> runs;
  std::vector<std::pair<Walk*, uint64_t>> planned;
  uint64_t total = 0;
  for (Walk& walk : walks) {
    if (total >= kRoundBytes) break;
    planned.emplace_back(&walk, walk.plan(kRoundBytes / walks.size(), total, runs));
    total += planned.back().second;
  }
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(total);
  co_await request.fetch().copy(std::move(runs), buffer.get());

  std::vector<Walk::Unmapped> unmapped;
  Input rest(buffer.get(), total);
  for (const auto& [walk, bytes] : planned) {
    walk->advance(rest.first(bytes), unmapped);
    rest = rest.subspan(bytes);
  }
  co_await request.share(unmapped.size(), total, [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) map_page(request, *unmapped[i].first, unmapped[i].second);
  });
  for (Walk& walk : walks) {
    if (walk.is_done()) walk.finish();
  }
  walks.remove_if(std::mem_fn(&Walk::is_done));
}

}  // namespace

Task list_pages(Request& request, const std::vector<PageColumn::Chunk>& chunks) {
  std::vector<Extent> indexes;
  std::list<Walk> walks;
  for (uint32_t i = 0; i < chunks.size(); ++i) {
    const ColumnChunk& chunk = chunks[i].stored;
    if (chunk.index_bytes) {
      indexes.push_back({chunk.index_offset, chunk.index_bytes, chunks[i].blob, i});
    } else {
      walks.emplace_back(chunks[i], chunk.shard.blob->profile());
    }
  }
  const auto list = [&](const Fetched& index) {
    const ColumnChunk& chunk = chunks[index.extent.tag].stored;
    chunk.explaining(chunk.index_offset,
                     [&] { chunk.shard.set_table(chunk, places_in_index(chunk, index.bytes)); });
  };
  co_await request.fetch().read(std::move(indexes), list);
  while (!walks.empty() && !request.stopped()) co_await walk_one_round(request, walks);
}

page::DecodedPage decode_counted(Request& request, const ColumnChunk& chunk, const PagePlace& place,
                                 Input stored, page::PageRole role,
                                 std::shared_ptr<const page::PageMap> map) {
  const int64_t started = now_ns();
  auto decoded = chunk.explaining(
      place.offset, [&] { return page::decode_page(stored, chunk.format, role, std::move(map)); });
  request.counters().decode_ns += now_ns() - started;
  ++request.counters().chunks_decoded;
  return decoded;
}

}  // namespace fastread
