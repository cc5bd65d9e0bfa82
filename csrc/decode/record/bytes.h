// The small vocabulary that the files of this folder share. Nothing here owns memory but Failure.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace fastread::record {

static_assert(std::endian::native == std::endian::little, "stored numbers are copied as they lie");

using Bytes = std::span<const std::byte>;

// The number stored at `at`, which need not be aligned.
template <typename T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// What is wrong with a record. The function that returns one says what `where` counts; the caller
// knows the file.
struct Failure {
  uint64_t where = 0;
  std::string cause;
};

}  // namespace fastread::record
