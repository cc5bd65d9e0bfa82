#include <doctest/doctest.h>

#include <random>

#include "codec/crc32c.h"
#include "store/http/pacing.h"

namespace fastread {
namespace {

using namespace std::chrono_literals;

TEST_CASE("checksums of blocks side by side are those of each block alone") {
  std::vector<std::byte> bytes(1000);
  std::ranges::generate(bytes, [random = std::mt19937()]() mutable { return std::byte(random()); });
  for (const size_t block : {7, 64}) {
    for (size_t size = 0; size <= bytes.size(); size += 20) {
      std::vector<uint32_t> together((size + block - 1) / block, 5), alone;
      codec::crc32c_of_blocks(std::span(bytes).first(size), block, together.data());
      for (size_t at = 0; at < size; at += block) {
        alone.push_back(codec::crc32c_portable({&bytes[at], std::min(block, size - at)}, 5));
      }
      CHECK(together == alone);
    }
  }
}

TEST_CASE("the window halves once for one burst of refusals, and recovers") {
  const CongestionWindow::Time start(1h);
  CongestionWindow window(512);
  for (int i = 0; i < 100; ++i) window.note_throttled(start, start + 20ms, 200);
  CHECK(window.size() == 100);
  window.note_throttled(start + 30ms, start + 50ms, 100);
  CHECK(window.size() == 50);
  for (int i = 0; i < 64; ++i) window.note_success(start + 1s);
  CHECK(window.size() == 52);
  for (int i = 0; i < 1000; ++i) window.note_success(start + 1min);
  CHECK(window.size() == 512);
}

TEST_CASE("only a request far slower than others of its size is hedged, and only a few are") {
  Hedging hedging;
  CHECK(!hedging.grants(5000, 1min));  // nothing is known yet
  for (int i = 0; i < 200; ++i) hedging.note_success(5000, 20ms);
  CHECK(!hedging.grants(5000, 25ms));
  CHECK(!hedging.grants(8 << 20, 200ms));
  int granted = 0;
  for (int i = 0; i < 200; ++i) granted += hedging.grants(5000, 35ms);
  CHECK(granted >= 6);
  CHECK(granted <= 7);
}

}  // namespace
}  // namespace fastread
