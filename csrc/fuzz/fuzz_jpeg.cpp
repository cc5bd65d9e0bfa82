// Decodes any bytes as a JPEG, twice: a row must not depend on what the buffers held before. The
// last eight bytes choose the recipe.
#include <cstdlib>
#include <optional>

#include "decode/image/recipe.h"

namespace {

using namespace fastread::image;

constexpr size_t kChoices = 8;

Recipe recipe_from(std::span<const uint8_t> choices) {
  Recipe recipe{.size = {1u + choices[0] % 40u, 1u + choices[1] % 40u},
                .crop = static_cast<Recipe::Crop>(choices[2] % 3),
                .area = {0.01, 1},
                .ratio = {0.2, 5},
                .flip = true,
                .mode = static_cast<Recipe::Mode>(choices[3] % 3),
                .channels_first = choices[4] % 2 == 1,
                .max_pixels = 1 << 18};
  if (choices[5] % 2) recipe.levels.assign(recipe.channels() * 256, 0.5f);
  return recipe;
}

std::optional<std::vector<std::byte>> decode(std::span<const uint8_t> file, const Recipe& recipe,
                                             uint64_t seed, std::byte before) {
  const size_t values = recipe.size.height * recipe.size.width * recipe.channels();
  std::vector row(values * (recipe.levels.empty() ? 1 : sizeof(float)), before);
  try {
    if (decode_jpeg(file, recipe, seed, row)) return row;
  } catch (const DamagedImage&) {
  }
  return std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < kChoices) return 0;
  const std::span choices(data + size - kChoices, kChoices);
  const std::vector file(data, choices.data());  // a copy, so that a read past its end is noticed
  const Recipe recipe = recipe_from(choices);
  const uint64_t seed = choices[6] << 8 | choices[7];

  const auto first = decode(file, recipe, seed, std::byte{0});
  decode(file, {.size = {50, 50}, .max_pixels = recipe.max_pixels}, seed, std::byte{0});
  if (decode(file, recipe, seed, std::byte{0xff}) != first) std::abort();
  return 0;
}
