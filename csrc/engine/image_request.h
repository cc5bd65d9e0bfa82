// Decodes a batch's JPEGs on the workers, each straight into its row of the output.
//
// Ownership: the request borrows all four spans until it has finished.
// Threads: the getters are for after that.
#pragma once

#include "decode/image/row.h"
#include "engine/request.h"

namespace fastread {

class ImageRequest final : public Request {
 public:
  // Image i is `encoded` from offsets[i] to offsets[i + 1]. Throws std::invalid_argument if the
  // spans don't agree.
  ImageRequest(image::Options options, std::span<const std::byte> encoded,
               std::span<const int64_t> offsets, std::span<const int64_t> seeds,
               std::span<std::byte> out);

  // The positions whose rows are not filled, in order. A cause is given where the image is damaged;
  // the others are for another decoder.
  std::vector<std::pair<size_t, std::string>> undecoded() const;

 private:
  Task read() override;
  void decode(size_t position);

  const image::Options options_;
  const std::span<const std::byte> encoded_;
  const std::span<const int64_t> offsets_;
  const std::span<const int64_t> seeds_;
  const std::span<std::byte> out_;
  std::vector<std::optional<std::string>> causes_;  // none where the row is filled
};

}  // namespace fastread
