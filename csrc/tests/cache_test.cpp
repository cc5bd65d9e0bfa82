#include <doctest/doctest.h>

#include "cache/chunk_cache.h"

namespace fastread {
namespace {

ChunkCache::Chunk chunk_of(int value) {
  return ChunkCache::Chunk(new std::byte[1]{std::byte(value)});
}

TEST_CASE("the least recently used chunk goes first, and lives on while it is held") {
  ChunkCache cache(20);
  cache.insert({0, 1}, chunk_of(1), 10);
  cache.insert({0, 2}, chunk_of(2), 10);
  const auto held = cache.find({0, 2});
  cache.find({0, 1});
  cache.insert({1, 1}, chunk_of(3), 10);
  CHECK(!cache.find({0, 2}));
  CHECK(held[0] == std::byte{2});
  CHECK(cache.find({0, 1})[0] == std::byte{1});

  cache.insert({0, 1}, chunk_of(4), 10);
  cache.insert({0, 9}, chunk_of(5), 21);
  CHECK(cache.bytes() == 20);
  cache.forget({0});
  CHECK(cache.bytes() == 10);
  CHECK(cache.find({1, 1})[0] == std::byte{3});
}

TEST_CASE("the bookkeeping of very many tiny chunks counts against the budget") {
  ChunkCache cache(1 << 20);
  const auto tiny = chunk_of(0);
  for (uint64_t number = 0; number < 120'000; ++number) cache.insert({0, number}, tiny, 1);
  CHECK(cache.bytes() < 100'000);
}

}  // namespace
}  // namespace fastread
