#include "engine/image_request.h"

#include <algorithm>
#include <utility>

namespace fastread {
namespace {

// Copying this much takes about as long as decoding a photograph, so each is a slice of its own.
constexpr uint64_t kImageCostBytes = 4 << 20;

}  // namespace

ImageRequest::ImageRequest(image::Options options, std::span<const std::byte> encoded,
                           std::span<const int64_t> offsets, std::span<const int64_t> seeds,
                           std::span<std::byte> out)
    : options_(std::move(options)),
      encoded_(encoded),
      offsets_(offsets),
      seeds_(seeds),
      out_(out),
      causes_(seeds.size()) {
  if (offsets.size() != seeds.size() + 1 || !std::ranges::is_sorted(offsets) ||
      offsets.front() < 0 || std::cmp_greater(offsets.back(), encoded.size())) {
    throw std::invalid_argument("the offsets do not fit the images");
  }
}

Task ImageRequest::read() {
  co_await share(seeds_.size(), seeds_.size() * kImageCostBytes, [&](size_t first, size_t end) {
    for (size_t position = first; position < end; ++position) decode(position);
  });
}

void ImageRequest::decode(size_t position) {
  const int64_t start = now_ns();
  const std::span file(reinterpret_cast<const uint8_t*>(encoded_.data()) + offsets_[position],
                       offsets_[position + 1] - offsets_[position]);
  const size_t row_bytes = out_.size() / seeds_.size();
  try {
    const auto row = out_.subspan(position * row_bytes, row_bytes);
    if (image::decode_jpeg(file, options_, seeds_[position], row)) {
      ++counters().chunks_decoded;
    } else {
      causes_[position] = "";
    }
  } catch (const image::DamagedImage& error) {
    causes_[position] = error.what();
  }
  counters().decode_ns += now_ns() - start;
}

std::vector<std::pair<size_t, std::string>> ImageRequest::undecoded() const {
  std::vector<std::pair<size_t, std::string>> found;
  for (size_t position = 0; position < causes_.size(); ++position) {
    if (causes_[position]) found.emplace_back(position, *causes_[position]);
  }
  return found;
}

}  // namespace fastread
