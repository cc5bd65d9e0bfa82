#include <doctest/doctest.h>

#include <optional>
#include <random>
#include <stdexcept>

#include "plan/coalesce.h"
#include "plan/planner.h"

namespace fastread {
namespace {

using Sizes = std::vector<int64_t>;

Run piece(uint64_t offset, uint32_t bytes, uint32_t blob = 0) { return {offset, 0, blob, bytes}; }

std::vector<MergedRead> merged(std::vector<Run> pieces) {
  return coalesce(std::span(pieces), {.gap_bytes = 10, .read_bytes = 100});
}

TEST_CASE("coalescing") {
  using Reads = std::vector<MergedRead>;  // offset, bytes, blob, first, count
  CHECK(merged({}).empty());
  CHECK(merged({piece(20, 10), piece(0, 10)}) == Reads{{0, 30, 0, 0, 2}});
  CHECK(merged({piece(21, 10), piece(0, 10)}) == Reads{{0, 10, 0, 0, 1}, {21, 10, 0, 1, 1}});
  CHECK(merged({piece(0, 10, 1), piece(10, 10)}) == Reads{{10, 10, 0, 0, 1}, {0, 10, 1, 1, 1}});
  CHECK(merged({piece(0, 60), piece(60, 41)}) == Reads{{0, 60, 0, 0, 1}, {60, 41, 0, 1, 1}});
  CHECK(merged({piece(0, 500), piece(7, 3), piece(0, 500)}) == Reads{{0, 500, 0, 0, 3}});
}

// A 2-D array of bytes whose chunks lie back to front in its "file".
struct Example {
  Example(Sizes shape, Sizes chunk, bool filtered) : grid(shape, chunk, 1) {
    std::vector<StoredChunk> chunks;
    for (uint64_t number = 0; number < grid.chunk_count(); ++number) {
      chunks.push_back({number, (grid.chunk_count() - 1 - number) * grid.chunk_bytes(), 0, 0});
    }
    file.resize(grid.chunk_count() * grid.chunk_bytes());
    const int64_t across = (shape[1] + chunk[1] - 1) / chunk[1];
    for (int64_t y = 0; y < shape[0]; ++y) {
      for (int64_t x = 0; x < shape[1]; ++x) {
        const uint64_t offset = chunks[y / chunk[0] * across + x / chunk[1]].offset;
        file[offset + y % chunk[0] * chunk[1] + x % chunk[1]] = value(y, x);
      }
    }
    layout.emplace(grid, chunks, filtered);
    stack.append(*layout, 0);
  }

  static std::byte value(int64_t y, int64_t x) { return std::byte(1 + y * 13 + x); }

  Grid grid;
  std::vector<std::byte> file;
  std::optional<Layout> layout;
  Stack stack;
};

TEST_CASE("a plan puts every element of every box in its place") {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int trial = 0; trial < 500; ++trial) {
    const Sizes shape{up_to(12), up_to(12)}, step{up_to(3), up_to(3)};
    const Example array(shape, {up_to(13), up_to(13)}, trial % 2);
    const Sizes extent{up_to((shape[0] - 1) / step[0] + 1), up_to((shape[1] - 1) / step[1] + 1)};
    Sizes corners;
    std::vector<std::byte> expected;
    for (int box = 0; box < 5; ++box) {
      const int64_t top = up_to(shape[0] - (extent[0] - 1) * step[0]) - 1;
      const int64_t left = up_to(shape[1] - (extent[1] - 1) * step[1]) - 1;
      corners.insert(corners.end(), {top, left});
      for (int64_t i = 0; i < extent[0] * extent[1]; ++i) {
        expected.push_back(
            Example::value(top + i / extent[1] * step[0], left + i % extent[1] * step[1]));
      }
    }

    Planner planner(array.stack, Selection::boxes(array.stack, corners, extent, step));
    std::vector<std::byte> out(planner.selection().bytes());
    while (!planner.done()) {
      for (const Run& run : planner.next_wave(3)) copy_run(run, &array.file[run.offset], &out[0]);
    }
    for (const WantedChunk& chunk : planner.chunks()) {
      const std::byte* bytes = &array.file[array.layout->find(chunk.number)->offset];
      planner.for_each_block(chunk, [&](const Block& block) { copy_block(block, bytes, &out[0]); });
    }
    REQUIRE(out == expected);
  }
}

TEST_CASE("consecutive rows are one run, and a filtered chunk is wanted once") {
  const Sizes rows{4, 5, 6, 0, 4};
  const Example plain({10, 8}, {10, 8}, false);
  Planner planner(plain.stack, Selection::rows(plain.stack, rows, {}));
  CHECK(planner.next_wave() == std::vector<Run>{{32, 0, 0, 24}, {0, 24, 0, 8}, {32, 32, 0, 8}});

  const Example packed({10, 8}, {4, 4}, true);
  Planner chunk_planner(packed.stack, Selection::rows(packed.stack, rows, {}));
  CHECK(chunk_planner.next_wave().empty());
  CHECK(chunk_planner.chunks().size() == 4);
}

TEST_CASE("a tall range of scattered rows is planned a bounded wave at a time") {
  const Example array({3000, 1000}, {3000, 2}, false);
  Planner planner(array.stack, Selection::rows(array.stack, Sizes{1, 0}, Sizes{2999, 1}));
  std::vector<std::byte> out(planner.selection().bytes());
  int waves = 0;
  for (; !planner.done(); ++waves) {
    for (const Run& run : planner.next_wave(1)) copy_run(run, &array.file[run.offset], &out[0]);
  }
  CHECK(waves == 7);  // six bands of 524 rows, and the second range
  int wrong = 0;
  for (size_t i = 0; i < out.size(); ++i) {
    wrong += out[i] != Example::value((i / 1000 + 1) % 3000, i % 1000);
  }
  CHECK(wrong == 0);
}

TEST_CASE("what does not fit is refused") {
  const Example array({10, 8}, {10, 8}, false);
  const Stack& stack = array.stack;
  CHECK_THROWS_AS(Selection::rows(stack, Sizes{10}, {}), std::invalid_argument);
  CHECK_THROWS_AS(Selection::rows(stack, Sizes{-1}, {}), std::invalid_argument);
  CHECK_THROWS_AS(Selection::rows(stack, Sizes{8}, Sizes{3}), std::invalid_argument);
  CHECK_THROWS_AS(Selection::boxes(stack, Sizes{0, 4}, Sizes{1, 3}, Sizes{1, 2}),
                  std::invalid_argument);
  CHECK_THROWS_AS(Grid(Sizes{1, 1}, Sizes{1LL << 40, 1LL << 40}, 1), std::invalid_argument);
  CHECK_THROWS_AS(Layout(array.grid, {{1, 0, 0, 0}}, false), std::invalid_argument);
}

}  // namespace
}  // namespace fastread
