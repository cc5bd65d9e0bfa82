// What the tests of whole batches share. They are most telling under ThreadSanitizer.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "engine/array_request.h"
#include "engine/submission.h"
#include "temporary_file.h"

namespace fastread {

constexpr int64_t kRows = 400, kRowBytes = 5000, kChunkRows = 4;
constexpr uint32_t kChunkBytes = kChunkRows * kRowBytes;
constexpr int64_t kShape[] = {kRows, kRowBytes}, kChunk[] = {kChunkRows, kRowBytes};

// Shuffling one-byte items changes nothing, so the same bytes serve as filtered chunks.
inline std::shared_ptr<const Dataset> dataset_of(std::shared_ptr<ChunkIndex> index) {
  const std::vector<Codec> codecs(index->layout().filtered(), {"shuffle", 1});
  return std::make_shared<Dataset>(
      std::vector{std::make_shared<StoredArray>("x", index, codecs, "\7")});
}

inline std::shared_ptr<const Dataset> dataset_over(std::shared_ptr<const Blob> blob,
                                                   bool filtered) {
  std::vector<StoredChunk> chunks;
  for (uint64_t n = 0; n < kRows / kChunkRows; ++n) {
    chunks.push_back({n, n * kChunkBytes, kChunkBytes, 0});
  }
  return dataset_of(std::make_shared<ChunkTable>(blob, kShape, kChunk, 1, chunks, filtered));
}

inline void wait_for(Submission& submission) {
  while (!submission.wait(1)) {
  }
}

inline void complete(Submission& submission) {
  submission.start(/*caller_helps=*/true);
  wait_for(submission);
  submission.check();
}

// Starts it, drops `owners` while it is in flight, and cancels one in five. Says whether it was
// left to finish, and throws if it then failed.
inline bool complete_or_cancel(Submission& submission, std::mt19937& random, auto&... owners) {
  submission.start(/*caller_helps=*/random() % 2);
  (owners.reset(), ...);
  std::this_thread::sleep_for(std::chrono::microseconds(random() % 500));
  const bool cancelled = random() % 5 == 0;
  if (cancelled) submission.abandon();
  submission.outstanding();
  wait_for(submission);
  if (!cancelled) submission.check();
  return !cancelled;
}

// Six threads, each with a seed of its own, call `take_turn` that often.
inline void side_by_side(int turns, const std::function<void(std::mt19937&)>& take_turn) {
  std::vector<std::thread> callers;
  for (unsigned seed = 0; seed < 6; ++seed) {
    callers.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int turn = 0; turn < turns; ++turn) CHECK_NOTHROW(take_turn(random));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

inline std::vector<int64_t> random_rows(std::mt19937& random, size_t most) {
  std::vector<int64_t> rows(1 + random() % most);
  std::ranges::generate(rows, [&] { return random() % kRows; });
  return rows;
}

struct Batch {
  Batch(Engine& engine, const std::shared_ptr<const Dataset>& dataset, std::vector<int64_t> wanted)
      : rows(std::move(wanted)), out(rows.size() * kRowBytes) {
    submission.add(std::make_shared<ArrayRequest>(dataset, rows, ArrayRequest::Numbers(), out),
                   engine, counters);
  }
  // A race, if anything is still in flight.
  ~Batch() { std::memset(out.data(), 0, out.size()); }

  bool holds(size_t place, std::span<const std::byte> bytes, int64_t row) const {
    return std::memcmp(&out[place * kRowBytes], &bytes[row * kRowBytes], kRowBytes) == 0;
  }
  bool holds(const TemporaryFile& data) const {
    size_t place = 0;
    return std::ranges::all_of(rows, [&](int64_t row) { return holds(place++, data.bytes, row); });
  }

  std::vector<int64_t> rows;
  std::vector<std::byte> out;
  std::shared_ptr<Counters> counters = std::make_shared<Counters>();
  Submission submission;
};

}  // namespace fastread
