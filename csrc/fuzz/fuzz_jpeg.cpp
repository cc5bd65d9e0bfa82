// Decodes any bytes as a JPEG, twice: a row must not depend on what the buffers held before. The
// last eight bytes choose the options.
#include <cstdlib>
#include <optional>

#include "decode/image/row.h"

namespace {

using namespace fastread::image;

constexpr size_t kChoices = 8;

Options options_from(std::span<const uint8_t> choices) {
  Options options{.size = {1u + choices[0] % 40u, 1u + choices[1] % 40u},
                  .crop = static_cast<Options::Crop>(choices[2] % 3),
                  .area = {0.01, 1},
                  .ratio = {0.2, 5},
                  .flip = true,
                  .mode = static_cast<Options::Mode>(choices[3] % 3),
                  .channels_first = choices[4] % 2 == 1,
                  .max_pixels = 1 << 18};
  if (choices[5] % 2) options.levels.assign(options.channels() * 256, 0.5f);
  return options;
}

std::optional<std::vector<std::byte>> decode(std::span<const uint8_t> file, const Options& options,
                                             uint64_t seed, std::byte before) {
  const size_t values = options.size.height * options.size.width * options.channels();
  std::vector row(values * (options.levels.empty() ? 1 : sizeof(float)), before);
  try {
    if (decode_jpeg(file, options, seed, row)) return row;
  } catch (const DamagedImage&) {
  }
  return std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < kChoices) return 0;
  const std::span choices(data + size - kChoices, kChoices);
  const std::vector file(data, choices.data());  // a copy, so that a read past its end is noticed
  const Options options = options_from(choices);
  const uint64_t seed = choices[6] << 8 | choices[7];

  const auto first = decode(file, options, seed, std::byte{0});
  decode(file, {.size = {50, 50}, .max_pixels = options.max_pixels}, seed, std::byte{0});
  if (decode(file, options, seed, std::byte{0xff}) != first) std::abort();
  return 0;
}
