// CRC-32C (Castagnoli). The functions keep no state; any thread may call them.
#pragma once

#include <cstdint>

#include "decode/record/bytes.h"

namespace fastread::record {

// The checksum of `bytes`, continued from the checksum `before` of what precedes them. Uses the
// CPU's instruction where it has one.
uint32_t crc32c(Bytes bytes, uint32_t before = 0);

// The same, from tables.
uint32_t crc32c_portable(Bytes bytes, uint32_t before = 0);

}  // namespace fastread::record
