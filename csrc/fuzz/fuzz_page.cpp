// Decodes a Parquet page whole, and then some of its rows from only the parts that they need. The
// two must agree. The input is the page, after a byte for each field of its column's format.
#include <cstdlib>

#include "decode/page/page_slices.h"

namespace {

using namespace fastread::page;
using Bytes = std::vector<std::byte>;

constexpr size_t kFormatBytes = 5;
constexpr uint64_t kMostEntries = 1 << 18;

ChunkFormat format_of(const uint8_t* data) {
  constexpr Compression kCodecs[] = {Compression::kNone, Compression::kSnappy, Compression::kGzip,
                                     Compression::kZstd, Compression::kLz4Raw};
  const bool is_boolean = data[1] == 1, is_list = data[2] % 2;
  const ColumnType type{data[1] % 17u, is_boolean, !is_list, static_cast<uint8_t>(data[3] % 5),
                        is_list};
  return {type, kCodecs[data[0] % std::size(kCodecs)], kMostEntries, kMostEntries, 0};
}

std::vector<Slice> every_nth_row(const PageMap& map, const ColumnType& type, uint32_t step) {
  std::vector<Slice> slices;
  const uint32_t rows = type.is_list() ? map.rows_started() + 1 : map.fields.entries;
  for (uint32_t row = 0; row < rows; row += step) slices.push_back({{row, row + 1}});
  return slices;
}

Bytes read_in_part(Input stored, const PageMap& map, Range range) {
  Bytes bytes;
  while (range.size() > 0) {
    const Segment segment = map.first_segment(range);
    Bytes block;
    if (!segment.in_place) {
      const Range from = map.stored_block(segment.block), to = map.decoded_block(segment.block);
      block.resize(to.size());
      fastread::codec::decode_snappy_block(stored.subspan(from.begin, from.size()), block,
                                           segment.range.end - to.begin);
      block.erase(block.begin(), block.begin() + (segment.range.begin - to.begin));
    }
    const Input found = segment.in_place ? stored.subspan(*segment.in_place) : Input(block);
    bytes.insert(bytes.end(), found.begin(), found.begin() + segment.range.size());
    range.begin = segment.range.end;
  }
  return bytes;
}

void compare(Input stored, const DecodedPage& page, const ColumnType& type, uint32_t step) {
  auto expected = every_nth_row(*page.map, type, step), found = expected;
  PageSlices whole(expected, type), part(found, type);
  const Window all[] = {{0, page.body()}};
  whole.locate(page.map);
  whole.decode(all);
  if (!page.map->is_divisible()) return;

  part.locate(page.map);
  std::vector<Bytes> pieces;
  std::vector<Window> windows;
  for (const Range range : part.leave_in_place()) {
    windows.push_back({range.begin, pieces.emplace_back(read_in_part(stored, *page.map, range))});
  }
  part.decode(windows);
  if (!std::ranges::equal(whole.indices(), part.indices())) std::abort();
  for (size_t i = 0; i < found.size(); ++i) {
    const Slice& slice = found[i];
    const Bytes values = slice.is_in_place
                             ? read_in_part(stored, *page.map, {slice.from.offset, slice.to.offset})
                             : Bytes(slice.plain().begin(), slice.plain().end());
    if (!std::ranges::equal(values, expected[i].plain())) std::abort();
  }
}

template <class Result>
std::optional<Result> unless_damaged(auto decode) {
  try {
    return decode();
  } catch (const fastread::DecodeError&) {
    return std::nullopt;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < kFormatBytes) return 0;
  const ChunkFormat format = format_of(data);
  const Input stored = std::as_bytes(std::span(data, size)).subspan(kFormatBytes);
  unless_damaged<size_t>([&] { return parse_offset_index(stored).size(); });
  unless_damaged<size_t>([&] { return parse_chunks(stored, data[1]).size(); });
  for (const PageRole role : {PageRole::kData, PageRole::kDictionary}) {
    // A page that has been mapped is sound, so an error in reading its rows is a finding.
    const auto page =
        unless_damaged<DecodedPage>([&] { return decode_page(stored, format, role); });
    const ColumnType type = role == PageRole::kData ? format.type : format.type.of_dictionary();
    if (page) compare(stored, *page, type, data[4] + 1);
  }
  return 0;
}
