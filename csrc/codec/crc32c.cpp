#include "codec/crc32c.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "codec/decoders.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace fastread::codec {
namespace {

constexpr uint32_t kReflectedPolynomial = 0x82f63b78;
constexpr size_t kWordBytes = sizeof(uint64_t);

uint64_t first_word(Input bytes) {
  uint64_t word;
  std::memcpy(&word, bytes.data(), sizeof word);
  return word;
}

// kTables[n][b] is what the byte b adds to the checksum when n more bytes follow it.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, kWordBytes> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? kReflectedPolynomial : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

#if defined(__x86_64__)

bool has_instruction() { return __builtin_cpu_supports("sse4.2"); }

[[gnu::target("sse4.2")]] uint32_t crc32c_by_instruction(Input bytes, uint32_t before) {
  uint64_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    crc = _mm_crc32_u64(crc, first_word(bytes));
  }
  for (const std::byte byte : bytes) crc = _mm_crc32_u8(crc, static_cast<uint8_t>(byte));
  return ~static_cast<uint32_t>(crc);
}

template <size_t kBlocks>
[[gnu::target("sse4.2")]] void crc32c_side_by_side(Input bytes, size_t block_bytes,
                                                   uint32_t* checksums) {
  uint64_t crcs[kBlocks];
  for (size_t i = 0; i < kBlocks; ++i) crcs[i] = ~checksums[i];
  for (size_t at = 0; at < block_bytes; at += kWordBytes) {
    for (size_t i = 0; i < kBlocks; ++i) {
      crcs[i] = _mm_crc32_u64(crcs[i], first_word(bytes.subspan(i * block_bytes + at)));
    }
  }
  for (size_t i = 0; i < kBlocks; ++i) checksums[i] = ~static_cast<uint32_t>(crcs[i]);
}

#elif defined(__aarch64__)

#if defined(__linux__)
bool has_instruction() { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
#elif defined(__ARM_FEATURE_CRC32)  // as on every Mac
bool has_instruction() { return true; }
#else
bool has_instruction() { return false; }
#endif

// In assembly, because Clang before 16 hides the intrinsics unless the whole file may use them.
uint32_t crc32c_by_instruction(Input bytes, uint32_t before) {
  uint32_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    const auto word = first_word(bytes);
    asm volatile(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  }
  for (const std::byte byte : bytes) {
    asm volatile(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
  }
  return ~crc;
}

#endif

}  // namespace

uint32_t crc32c(Input bytes, uint32_t before) {
#if defined(__x86_64__) || defined(__aarch64__)
  if (has_instruction()) return crc32c_by_instruction(bytes, before);
#endif
  return crc32c_portable(bytes, before);
}

void crc32c_of_blocks(Input bytes, size_t block_bytes, uint32_t* checksums) {
#if defined(__x86_64__)
  constexpr std::array kByCount{crc32c_side_by_side<1>, crc32c_side_by_side<2>,
                                crc32c_side_by_side<3>, crc32c_side_by_side<4>,
                                crc32c_side_by_side<5>, crc32c_side_by_side<6>};
  while (bytes.size() >= block_bytes && block_bytes % kWordBytes == 0 && has_instruction()) {
    const size_t count = std::min(kByCount.size(), bytes.size() / block_bytes);
    kByCount[count - 1](bytes, block_bytes, checksums);
    bytes = bytes.subspan(count * block_bytes);
    checksums += count;
  }
#endif
  for (size_t at = 0; at < bytes.size(); at += block_bytes, ++checksums) {
    *checksums = crc32c(bytes.subspan(at, std::min(block_bytes, bytes.size() - at)), *checksums);
  }
}

uint32_t crc32c_portable(Input bytes, uint32_t before) {
  uint32_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    const uint64_t word = first_word(bytes) ^ crc;
    crc = 0;
    for (size_t i = 0; i < kWordBytes; ++i) {
      crc ^= kTables[kWordBytes - 1 - i][(word >> 8 * i) & 0xff];
    }
  }
  for (const std::byte byte : bytes) {
    crc = (crc >> 8) ^ kTables[0][(crc ^ static_cast<uint32_t>(byte)) & 0xff];
  }
  return ~crc;
}

}  // namespace fastread::codec
