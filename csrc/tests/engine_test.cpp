// Whole batches of local files, from submission to outcome.
#include "batches.h"
#include "engine/files_request.h"
#include "engine/verify_request.h"
#include "store/lazy_file.h"

namespace fastread {
namespace {

// Every byte is `value`. It counts the bytes that it has given.
struct FakeBlob : Blob {
  const std::string& name() const override { return label; }
  const Profile& profile() const override { return kNetworkProfile; }
  uint64_t size() const override { return 1 << 30; }
  void read(uint64_t, std::span<std::byte> into) const override {
    std::memset(into.data(), value, into.size());
    given += into.size();
  }
  void verify(uint64_t) const override {
    if (value != 1) throw ReadError("changed", label);
  }

  const std::string label = "fake";
  std::atomic<int> value = 1;
  mutable std::atomic<uint64_t> given = 0;
};

TEST_CASE("callers read, cancel, evict and close side by side, on every backend") {
  const TemporaryFile data(kRows * kRowBytes), small(1000);
  const std::array shared{dataset_over(data.file, false), dataset_over(data.file, true)};

  for (const auto backend : available_backends()) {
    const EngineOptions options{
        .threads = 3, .cache_bytes = 10 * kChunkBytes, .forced_backend = backend};
    Engine engine(options);
    side_by_side(24, [&](std::mt19937& random) {
      auto own_engine = random() % 8 ? nullptr : std::make_unique<Engine>(options);
      auto dataset = random() % 3 ? shared[random() % 2] : dataset_over(data.file, true);
      Batch batch(own_engine ? *own_engine : engine, dataset, random_rows(random, 300));
      std::vector<std::shared_ptr<const Blob>> whole(5);
      std::ranges::generate(whole, [&] { return std::make_shared<LazyFile>(small.file->name()); });
      const auto files = std::make_shared<FilesRequest>(std::move(whole));
      batch.submission.add(files, engine, batch.counters);
      const std::vector<std::shared_ptr<Blob>> kept{small.file};
      batch.submission.add(std::make_shared<VerifyRequest>(kept), engine, batch.counters);

      auto loan = std::make_unique<CacheLoan>(engine, random() % (3 * kChunkBytes));
      if (random() % 4 == 0) dataset->drop_from_cache(engine);
      if (!complete_or_cancel(batch.submission, random, dataset, own_engine, loan)) return;
      std::vector<std::byte> contents(5 * small.bytes.size());
      files->write_bytes(contents);
      CHECK(batch.holds(data));
      CHECK(std::equal(small.bytes.rbegin(), small.bytes.rend(), contents.rbegin()));
    });
  }
}

TEST_CASE("rows that were cut off fail, even within a mapping's last page, and the rest read") {
  for (const auto backend : available_backends()) {
    for (const bool filtered : {false, true}) {
      const TemporaryFile data(kRows * kRowBytes);
      const auto dataset = dataset_over(data.file, filtered);
      Engine engine({.threads = 2, .cache_bytes = 0, .forced_backend = backend});
      data.cut_to(10 * kChunkBytes - 1);
      for (const int64_t row : {39, 399, 35}) {
        Batch batch(engine, dataset, {0, row});
        if (row == 35) {
          CHECK_NOTHROW(complete(batch.submission));
          CHECK(batch.holds(data));
        } else {
          CHECK_THROWS_AS(complete(batch.submission), ReadError);
        }
      }
    }
  }
}

TEST_CASE("a chunk of a blob that has changed never enters the cache") {
  const auto blob = std::make_shared<FakeBlob>();
  const auto dataset = dataset_over(blob, true);
  Engine engine({.threads = 2, .cache_bytes = 1 << 20, .forced_backend = {}});
  blob->value = 2;
  Batch batch(engine, dataset, {0});
  CHECK_THROWS_WITH(complete(batch.submission), "changed");
  CHECK(engine.runtime()->cache.bytes() == 0);
}

// Awaits a function of the test's.
struct ScriptedRequest : Request {
  explicit ScriptedRequest(std::function<Task(Fetch&)> body) : script(std::move(body)) {}
  Task read() override { return script(fetch()); }

  const std::function<Task(Fetch&)> script;
};

TEST_CASE("the bytes that wait to be used are bounded for the whole batch") {
  constexpr uint64_t kExtentBytes = 1 << 20, kExtents = 8, kRequests = 24;
  const auto blob = std::make_shared<FakeBlob>();
  Engine engine({.threads = 1, .cache_bytes = 0, .forced_backend = {}});
  uint64_t used = 0, most_waiting = 0;
  const auto use_slowly = [&](const Fetched& fetched) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    most_waiting = std::max(most_waiting, blob->given - used);
    used += fetched.bytes.size();
  };
  Submission submission;
  for (size_t i = 0; i < kRequests; ++i) {
    const auto request = std::make_shared<ScriptedRequest>([&](Fetch& fetch) {
      std::vector<Extent> extents;
      for (uint64_t n = 0; n < kExtents; ++n)
        extents.push_back({n * kExtentBytes, kExtentBytes, fetch.add(blob)});
      return fetch.read(extents, use_slowly);
    });
    submission.add(request, engine, std::make_shared<Counters>());
  }
  complete(submission);
  CHECK(used == kRequests * kExtents * kExtentBytes);
  CHECK(most_waiting <= BatchState::kBufferBytes + kExtents * kExtentBytes);
}

// Of a billion chunks, the first is a whole file. Those of the next hundred whose number is odd are
// in a shard. The files of the rest don't exist.
struct ComputedIndex : ChunkIndex {
  ComputedIndex(const TemporaryFile& first, const TemporaryFile& shard)
      : ChunkIndex(Grid(std::vector{kChunkRows << 30, kRowBytes}, kChunk, 1)),
        path(first.file->name()),
        shard_blob(shard.file) {}

  ChunkLocation find(uint64_t chunk, uint32_t, Fetch& fetch) const override {
    if (chunk < 100 && chunk % 2) {
      return {ChunkLocation::kStored, {chunk * kChunkBytes, kChunkBytes, fetch.add(shard_blob)}};
    }
    const auto file = std::make_shared<LazyFile>(chunk ? path + "." + std::to_string(chunk) : path);
    return {ChunkLocation::kStored, {0, kChunkBytes, fetch.add(file), 0, Extent::kWholeIfPresent}};
  }

  const std::string path;
  const std::shared_ptr<const Blob> shard_blob;
};

TEST_CASE("an index may compute a blob for each chunk, or a range of one that chunks share") {
  const TemporaryFile first(kChunkBytes), shard(kRows * kRowBytes);
  const auto dataset = dataset_of(std::make_shared<ComputedIndex>(first, shard));
  Engine engine({.threads = 2, .cache_bytes = 1 << 20, .forced_backend = {}});
  for (const uint64_t decodes : {3, 0}) {
    Batch batch(engine, dataset, {45, 2, int64_t{1} << 31, 5});
    complete(batch.submission);
    CHECK(batch.holds(0, shard.bytes, 45));
    CHECK(batch.holds(1, first.bytes, 2));
    CHECK(batch.holds(2, std::vector(kRowBytes, std::byte{7}), 0));
    CHECK(batch.holds(3, shard.bytes, 5));
    CHECK(batch.counters->chunks_decoded == decodes);
  }
}

}  // namespace
}  // namespace fastread
