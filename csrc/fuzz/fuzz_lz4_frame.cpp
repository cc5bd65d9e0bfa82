// The input is an LZ4 frame, less its magic number.
#include <vector>

#include "codec/decoders.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> frame{0x04, 0x22, 0x4d, 0x18};
  frame.insert(frame.end(), data, data + size);
  std::vector<std::byte> out(2 * size);
  try {
    fastread::codec::decode_lz4_frame(std::as_bytes(std::span(frame)), out);
  } catch (const fastread::DecodeError&) {
  }
  return 0;
}
