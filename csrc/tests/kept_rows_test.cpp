// The books under a lock and the pool outside it, as feed/kept_rows.py uses them. If two items that
// are alive ever shared a byte of the pool, that would be a race.
#include "cache/kept_rows.h"

#include <future>

#include "batches.h"

namespace fastread {
namespace {

constexpr int64_t kItemsPerBatch = 8, kHorizon = 12, kPoolPageBytes = 64;

// The plan only estimates it. Each byte of a row is its number.
int64_t true_size_of(int64_t row) { return row % 100; }

struct Shuffle {
  Shuffle(int64_t limit_bytes, uint32_t pages)
      : books(kHorizon, limit_bytes, kPoolPageBytes, pages), pool(pages * kPoolPageBytes) {}

  void plan(std::mt19937& random) {
    std::vector<int64_t> starts(kItemsPerBatch), units(kItemsPerBatch);
    std::ranges::generate(starts, [&] { return random() % 250; });
    std::ranges::transform(starts, units.begin(), [](int64_t row) { return row / 25; });
    const std::vector<int64_t> lengths(kItemsPerBatch, 1), estimates(kItemsPerBatch, 50);
    books.add_batch();
    CHECK(books.add(0, starts, lengths, estimates, units) == std::ssize(rows));
    rows.insert(rows.end(), starts.begin(), starts.end());
  }

  void keep(const std::vector<KeptRows::Claim>& claims, bool cancelled) {
    std::vector<int64_t> items, sizes;
    std::vector<uint8_t> values;
    for (const auto& claim : claims) {
      items.push_back(claim.item);
      sizes.push_back(true_size_of(claim.start));
      values.resize(values.size() + sizes.back(), claim.start);
    }
    std::unique_lock lock(mutex);
    if (cancelled) return books.give_up(items);
    const auto copies = books.keep(items, sizes);
    lock.unlock();
    for (const auto [outside, in_pool, bytes] : copies) {
      std::copy_n(&values[outside], bytes, &pool[in_pool]);
    }
  }

  void deliver(int64_t first) {
    std::vector<uint8_t> expected, got;
    std::vector<int64_t> sizes(kItemsPerBatch);
    std::unique_lock lock(mutex);
    if (!books.sizes(first, sizes)) return;
    ++delivered;
    for (const int64_t row : std::span(rows).subspan(first, kItemsPerBatch)) {
      expected.resize(expected.size() + true_size_of(row), row);
    }
    const auto copies = books.locate(first, kItemsPerBatch);
    lock.unlock();
    got.resize(expected.size());
    for (const auto [outside, in_pool, bytes] : copies) {
      std::copy_n(&pool[in_pool], bytes, &got[outside]);
    }
    CHECK(got == expected);
  }

  void take_batch(std::mt19937& random) {
    std::promise<void> read;
    std::unique_lock lock(mutex);
    const int64_t batch = reads.size();
    while (std::ssize(rows) < (batch + kHorizon) * kItemsPerBatch) plan(random);
    const auto claims = books.claim(batch * kItemsPerBatch, kItemsPerBatch, kHorizon);
    reads.push_back(read.get_future());
    const std::vector holding_some(reads.end() - std::min(batch + 1, kHorizon), reads.end());
    lock.unlock();

    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
    keep(claims, /*cancelled=*/random() % 10 == 0);
    read.set_value();
    for (const auto& earlier : holding_some) earlier.wait();
    deliver(batch * kItemsPerBatch);
    lock.lock();
    books.release(batch);
  }

  std::mutex mutex;  // guards all but the pool
  KeptRows books;
  std::vector<uint8_t> pool;
  std::vector<int64_t> rows;                    // by item
  std::vector<std::shared_future<void>> reads;  // by batch
  int delivered = 0;
};

TEST_CASE("callers claim, keep, give up and release rows side by side, in a pool of any size") {
  for (const auto& [limit_bytes, pages] : {std::pair{1 << 20, 1000}, {1 << 20, 30}, {1500, 1000}}) {
    Shuffle shuffle(limit_bytes, pages);
    side_by_side(100, [&](std::mt19937& random) { shuffle.take_batch(random); });
    CHECK(shuffle.delivered > 0);

    const int64_t planned = shuffle.rows.size() / kItemsPerBatch;
    for (int64_t batch = planned; batch-- > std::ssize(shuffle.reads);)
      shuffle.books.release(batch);
    CHECK(shuffle.books.bytes() == 0);
  }
}

}  // namespace
}  // namespace fastread
