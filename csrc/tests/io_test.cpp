#include <doctest/doctest.h>

#include <future>
#include <latch>

#include "store/lazy_file.h"
#include "temporary_file.h"

namespace fastread {
namespace {

// Reads a whole file in pieces of 1,000 bytes.
class Pieces : public ReadSet {
 public:
  explicit Pieces(const File& file) : ReadSet(file.size() / 1000), out(file.size()), file_(file) {}

  Read begin(size_t item) override {
    return {&file_, item * 1000, std::span(out).subspan(item * 1000, 1000)};
  }
  void end(size_t, BackendKind, std::exception_ptr error) noexcept override {
    failures += error != nullptr;
    settle();
  }
  std::span<std::byte> make_room(size_t, uint64_t) override { throw std::logic_error("not whole"); }
  Traffic& traffic() const override { throw std::logic_error("not remote"); }
  const void* owner() const override { return this; }
  uint64_t bytes() const override { return out.size(); }
  size_t width() const override { return 8; }

  std::vector<std::byte> out;
  std::atomic<int> failures = 0;
  std::latch done{1};

 private:
  bool stopped() const override { return false; }
  void finished() noexcept override { done.count_down(); }

  const File& file_;
};

TEST_CASE("every backend fills its reads, and fails those past the end of a cut file") {
  for (const auto kind : available_backends()) {
    const TemporaryFile data(4096 * 125);
    Runtime runtime({.threads = 2, .cache_bytes = 0, .forced_backend = kind});
    const auto read_all = [&] {
      auto pieces = std::make_shared<Pieces>(*data.file);
      runtime.start_reads(Runtime::Place::kLocalDevice, pieces);
      pieces->done.wait();
      return pieces;
    };
    CHECK(read_all()->out == data.bytes);
    data.cut_to(4096 * 100);
    CHECK(read_all()->failures == 512 - 409);
  }
}

TEST_CASE("reads past the page cache fill their targets, at any alignment") {
  const TemporaryFile data(4096 * 125);
  Runtime runtime({.threads = 2, .cache_bytes = 0, .forced_backend = std::nullopt});
  const auto pieces = std::make_shared<Pieces>(*data.file);
  runtime.start_reads(Runtime::Place::kBeyondMemory, pieces);
  pieces->done.wait();
  CHECK(pieces->out == data.bytes);
}

TEST_CASE("a file that was cut is verified up to its new end, and a rewritten one not at all") {
  const TemporaryFile data(1000);
  CHECK_NOTHROW(data.file->verify(1000));
  data.cut_to(600);
  CHECK_NOTHROW(data.file->verify(600));
  CHECK_THROWS_AS(data.file->verify(601), ReadError);
  data.cut_to(2000);
  CHECK_THROWS_AS(data.file->verify(1), ReadError);
}

TEST_CASE("a lazy file is the version that is there when it is first opened") {
  const TemporaryFile data(1000);
  const LazyFile lazy(data.path), missing(data.path + "-missing");
  CHECK_THROWS_AS(missing.open(), ReadError);
  CHECK_NOTHROW(missing.verify(0));
  data.cut_to(600);
  std::vector<std::byte> bytes(lazy.size());
  lazy.read(0, bytes);
  CHECK(bytes == std::vector(data.bytes.begin(), data.bytes.begin() + 600));
  CHECK_NOTHROW(lazy.verify(600));
  data.cut_to(700);
  CHECK_THROWS_AS(lazy.verify(600), ReadError);
}

TEST_CASE("a task runs on as many threads as it asks for") {
  ThreadPool pool(ThreadPool::Role::kWaiting, 5);
  const auto all_running = std::make_shared<std::latch>(6);
  const auto count = std::make_shared<std::atomic<int>>(0);
  pool.post(nullptr, 9, [=] {
    ++*count;
    all_running->arrive_and_wait();
  });
  all_running->arrive_and_wait();
  CHECK(*count == 5);
}

TEST_CASE("a thread that is replaced is replaced") {
  ThreadPool pool(ThreadPool::Role::kWaiting, 1);
  const auto stuck = std::make_shared<std::latch>(1), released = std::make_shared<std::latch>(1);
  pool.post(&pool, 1, [=] {
    stuck->count_down();
    released->wait();
  });
  stuck->wait();
  const auto ran = std::make_shared<std::promise<void>>();
  auto next = ran->get_future();
  pool.post(nullptr, 1, [=] { ran->set_value(); });
  CHECK(next.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  pool.replace_threads_of(&pool);
  CHECK(next.wait_for(std::chrono::minutes(1)) == std::future_status::ready);
  released->count_down();
}

}  // namespace
}  // namespace fastread
