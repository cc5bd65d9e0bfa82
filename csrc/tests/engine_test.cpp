#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "engine/array_request.h"
#include "engine/submission.h"
#include "temporary_file.h"

namespace fastread {
namespace {

constexpr int64_t kRows = 400, kRowBytes = 5000, kChunkRows = 4;
constexpr uint32_t kChunkBytes = kChunkRows * kRowBytes;

// Shuffling one-byte items changes nothing, so the same bytes serve as filtered chunks.
std::shared_ptr<const Dataset> dataset_over(const TemporaryFile& data, bool filtered) {
  std::vector<StoredChunk> chunks;
  for (uint64_t n = 0; n < kRows / kChunkRows; ++n) {
    chunks.push_back({n, n * kChunkBytes, kChunkBytes, 0});
  }
  const int64_t shape[] = {kRows, kRowBytes}, chunk[] = {kChunkRows, kRowBytes};
  const auto filters = filtered ? std::vector<Filter>{{2, {1}}} : std::vector<Filter>{};
  return std::make_shared<Dataset>(
      std::vector{std::make_shared<Part>(data.file, "x", shape, chunk, 1, chunks, filters, "")});
}

struct Batch {
  Batch(Engine& engine, const std::shared_ptr<const Dataset>& dataset, std::vector<int64_t> wanted)
      : rows(std::move(wanted)), out(rows.size() * kRowBytes) {
    submission.add(ArrayRequest::rows(engine, counters, dataset, rows, {}, out));
  }

  void wait() {
    while (!submission.wait(1)) {
    }
  }

  bool holds(const TemporaryFile& data) const {
    auto next = out.begin();
    return std::ranges::all_of(rows, [&](int64_t row) {
      next += kRowBytes;
      return std::equal(next - kRowBytes, next, data.bytes.begin() + row * kRowBytes);
    });
  }

  std::vector<int64_t> rows;
  std::vector<std::byte> out;
  std::shared_ptr<Counters> counters = std::make_shared<Counters>();
  Submission submission;
};

TEST_CASE("threads read and abandon batches side by side, on every path") {
  const TemporaryFile data(kRows * kRowBytes);
  const std::array datasets{dataset_over(data, false), dataset_over(data, true)};
  for (const auto path : available_paths()) {
    Engine engine({.threads = 3, .cache_bytes = 10 * kChunkBytes, .forced_backend = path});
    std::atomic<int> wrong = 0;
    const auto read_batches = [&](unsigned seed) {
      std::mt19937 random(seed);
      for (int turn = 0; turn < 20; ++turn) {
        std::vector<int64_t> rows(1 + random() % 300);
        std::ranges::generate(rows, [&] { return random() % kRows; });
        Batch batch(engine, datasets[random() % 2], rows);
        batch.submission.start(/*caller_helps=*/random() % 2);
        const bool abandoned = turn % 5 == 0;
        if (abandoned) batch.submission.abandon();
        batch.submission.outstanding();
        batch.wait();
        if (!abandoned) wrong += !batch.holds(data);
      }
    };
    {
      const std::jthread first(read_batches, 1), second(read_batches, 2), third(read_batches, 3);
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("rows that were cut off fail, even within a mapping's last page, and the rest read") {
  for (const auto path : available_paths()) {
    for (const bool filtered : {false, true}) {
      const TemporaryFile data(kRows * kRowBytes);
      const auto dataset = dataset_over(data, filtered);
      Engine engine({.threads = 2, .cache_bytes = 0, .forced_backend = path});
      data.cut_to(10 * kChunkBytes - 1);
      for (const int64_t row : {39, 399, 35}) {
        Batch batch(engine, dataset, {0, row});
        batch.submission.start(/*caller_helps=*/true);
        batch.wait();
        if (row == 35) {
          CHECK_NOTHROW(batch.submission.check());
          CHECK(batch.holds(data));
        } else {
          CHECK_THROWS_AS(batch.submission.check(), ReadError);
        }
      }
    }
  }
}

}  // namespace
}  // namespace fastread
