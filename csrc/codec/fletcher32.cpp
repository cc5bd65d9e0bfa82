// HDF5's Fletcher checksum: two running sums of big-endian 16-bit words, modulo 65535.
//
// Swapping a word's bytes multiplies it by 256 in that arithmetic, so we add the words as they lie
// in memory and swap the two results.
#include <algorithm>
#include <array>
#include <cstring>

#include "codec/decoders.h"

namespace fastread::codec {
namespace {

// Words are dealt to independent lanes, which the compiler turns into vector additions.
constexpr size_t kLanes = 16;
constexpr size_t kRoundBytes = kLanes * sizeof(uint16_t);
// After 360 rounds, a lane's second sum could pass 32 bits.
constexpr size_t kMaxRounds = 360;

// Reduces modulo 65535, but only zero becomes zero.
uint64_t fold(uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; }

uint32_t swap_within_halves(uint32_t value) {
  return (value & 0x00ff00ff) << 8 | (value >> 8 & 0x00ff00ff);
}

}  // namespace

uint32_t fletcher32(Input data) {
  uint64_t first = 0, second = 0;
  while (data.size() >= kRoundBytes) {
    const size_t rounds = std::min(data.size() / kRoundBytes, kMaxRounds);
    std::array<uint32_t, kLanes> lane_first{}, lane_second{};
    for (size_t round = 0; round < rounds; ++round) {
      std::array<uint16_t, kLanes> words;
      std::memcpy(words.data(), data.data() + round * kRoundBytes, kRoundBytes);
#pragma GCC unroll 1
      for (size_t lane = 0; lane < kLanes; ++lane) {
        lane_first[lane] += words[lane];
        lane_second[lane] += lane_first[lane];
      }
    }
    // A word counts in the second sum once for itself and once for each word after it.
    second += first * rounds * kLanes;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      first += lane_first[lane];
      second += kLanes * lane_second[lane] - lane * lane_first[lane];
    }
    first = fold(first);
    second = fold(second);
    data = data.subspan(rounds * kRoundBytes);
  }
  for (size_t i = 0; i < data.size(); i += 2) {
    first += static_cast<uint64_t>(data[i]);
    if (i + 1 < data.size()) first += static_cast<uint64_t>(data[i + 1]) << 8;
    second += first;
  }
  return swap_within_halves(fold(second) << 16 | fold(first));
}

bool matches_fletcher32(Input data, uint32_t stored) {
  const uint32_t computed = fletcher32(data);
  return stored == computed || stored == swap_within_halves(computed);  // as before HDF5 1.6.3
}

}  // namespace fastread::codec
