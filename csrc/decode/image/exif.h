// The orientation in a JPEG's metadata. Pure functions, so any thread may call.
#pragma once

#include <cstdint>
#include <span>

namespace fastread::image {

// EXIF's numbers run from 1, upright, to 8.
constexpr int kNoOrientation = 0;
// There may be one, in a form that only a full parser can judge.
constexpr int kUnclearOrientation = -1;

// `segment` is the content of an APP1 marker.
int orientation_in(std::span<const uint8_t> segment);

}  // namespace fastread::image
