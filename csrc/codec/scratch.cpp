#include "codec/scratch.h"

#include <array>
#include <utility>

namespace fastread::codec {
namespace {

// One holds the chunk, a chain alternates between two, and a decoder may need two more.
constexpr size_t kMaxSpares = 5;

thread_local std::array<Scratch::Buffer, kMaxSpares> spares;
thread_local size_t spare_count = 0;

}  // namespace

Scratch::~Scratch() {
  if (buffer_.bytes && buffer_.capacity <= kMaxKeptBytes && spare_count < kMaxSpares) {
    spares[spare_count++] = std::move(buffer_);
  }
}

std::span<std::byte> Scratch::get(size_t size) {
  if (!buffer_.bytes && spare_count > 0) buffer_ = std::move(spares[--spare_count]);
  if (!buffer_.bytes || buffer_.capacity < size) {
    buffer_ = {};  // Freed first, so that the two never add up.
    buffer_ = {std::make_unique_for_overwrite<std::byte[]>(size), size};
  }
  return {buffer_.bytes.get(), size};
}

}  // namespace fastread::codec
