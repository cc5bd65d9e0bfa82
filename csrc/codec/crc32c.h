// CRC-32C (Castagnoli). The functions keep no state; any thread may call them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fastread::codec {

// The checksum of `bytes`, continued from the checksum `before` of what precedes them. Uses the
// CPU's instruction where it has one.
uint32_t crc32c(std::span<const std::byte> bytes, uint32_t before = 0);

// Cuts `bytes` into blocks, of which the last may be short, and continues each one's checksum in
// `checksums`. The instruction takes three cycles but can start at each, so this is far faster.
void crc32c_of_blocks(std::span<const std::byte> bytes, size_t block_bytes, uint32_t* checksums);

// As crc32c(), from tables.
uint32_t crc32c_portable(std::span<const std::byte> bytes, uint32_t before = 0);

}  // namespace fastread::codec
