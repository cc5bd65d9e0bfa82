// Decodes a part of one JPEG with libjpeg-turbo. Defined only where HAVE_LIBJPEG is.
//
// libjpeg pads a cut file with grey and merely warns. Here, missing or undecodable data is an
// error.
//
// Ownership: the file's bytes must outlive the decoder. Threads: one at a time.
#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "decode/image/scale.h"

namespace fastread::image {

struct DamagedImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Whole pixels of one axis.
struct Pixels {
  size_t start;
  size_t stop;
};

class JpegDecoder {
 public:
  explicit JpegDecoder(std::span<const uint8_t> file);
  ~JpegDecoder();

  // False if the file is no JPEG that this library reads. Only after true may the rest be called.
  bool read_header();

  // After any reduction.
  Size size() const;
  bool has_rgb() const;  // as opposed to CMYK
  // As in exif.h, but 1 if there is none.
  int orientation() const;

  // Decodes at a half, a quarter or an eighth of the size, by leaving out fine detail.
  void reduce(unsigned factor);

  // One of these may be called, once. They throw DamagedImage, wherever the damage lies.

  // Returns a view of `buffer`. With `grey`, all three channels hold the brightness.
  Source read(Pixels rows, Pixels columns, bool grey, std::vector<uint8_t>& buffer);
  void check();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fastread::image
