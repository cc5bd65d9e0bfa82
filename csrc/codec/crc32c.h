// CRC-32C (Castagnoli). The functions keep no state; any thread may call them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fastread::codec {

// The checksum of `bytes`, continued from the checksum `before` of what precedes them. Uses the
// CPU's instruction where it has one.
uint32_t crc32c(std::span<const std::byte> bytes, uint32_t before = 0);

// The same, from tables.
uint32_t crc32c_portable(std::span<const std::byte> bytes, uint32_t before = 0);

}  // namespace fastread::codec
