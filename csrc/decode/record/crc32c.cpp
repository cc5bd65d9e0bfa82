#include "decode/record/crc32c.h"

#include <array>

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace fastread::record {
namespace {

constexpr uint32_t kReflectedPolynomial = 0x82f63b78;
constexpr size_t kWordBytes = sizeof(uint64_t);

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

[[gnu::target("sse4.2")]] uint32_t crc32c_by_instruction(Bytes bytes, uint32_t before) {
  uint64_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    crc = _mm_crc32_u64(crc, load<uint64_t>(bytes.data()));
  }
  for (const std::byte byte : bytes) crc = _mm_crc32_u8(crc, static_cast<uint8_t>(byte));
  return ~static_cast<uint32_t>(crc);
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
uint32_t crc32c_by_instruction(Bytes bytes, uint32_t before) {
  uint32_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    const auto word = load<uint64_t>(bytes.data());
    asm volatile(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  }
  for (const std::byte byte : bytes) {
    asm volatile(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
  }
  return ~crc;
}

#endif

}  // namespace

uint32_t crc32c(Bytes bytes, uint32_t before) {
#if defined(__x86_64__) || defined(__aarch64__)
  if (has_instruction()) return crc32c_by_instruction(bytes, before);
#endif
  return crc32c_portable(bytes, before);
}

uint32_t crc32c_portable(Bytes bytes, uint32_t before) {
  uint32_t crc = ~before;
  for (; bytes.size() >= kWordBytes; bytes = bytes.subspan(kWordBytes)) {
    const uint64_t word = load<uint64_t>(bytes.data()) ^ crc;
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

}  // namespace fastread::record
