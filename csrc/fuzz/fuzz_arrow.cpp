// A chain of three nodes over one record batch. The input is their encodings, their widths and
// which of them have nulls; then a codec; and then six buffers of equal size.
#include "engine/arrow_request.h"
#include "memory_blob.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace fastread;
  using arrow::Node;
  constexpr size_t kNodes = 3, kHeaderBytes = kNodes + 1, kItems = 8;
  if (size < kHeaderBytes) return 0;
  const auto body = std::as_bytes(std::span(data, size).subspan(kHeaderBytes));
  const auto buffer = [&](uint64_t number) -> arrow::StoredBuffer {
    const uint64_t each = body.size() / (2 * kNodes);
    return {number * each, each, 0, arrow::StoredBuffer::Codec(data[kNodes] % 3)};
  };

  const auto column = std::make_shared<arrow::Column>("");
  column->add_blob(std::make_shared<fuzz::MemoryBlob>(body));
  for (size_t i = 0; i < kNodes; ++i) {
    // Views are over bytes alone.
    const int encoding = i == 0 ? Node::kFixed : Node::kOffsets + data[i] % (i == 1 ? 4 : 3);
    const uint64_t width = i == 0 ? 1 : encoding == Node::kViews ? 16 : 4 << (data[i] >> 6 & 1);
    const arrow::Array array{i ? kItems : 200, 0, 1,
                             data[i] >> 7 ? buffer(2 * i + 1) : arrow::StoredBuffer{},
                             buffer(2 * i)};
    column->add_node(encoding, width, {&array, 1}, i ? std::vector{i - 1} : std::vector<size_t>{});
  }
  const int64_t rows[] = {0, 1, 0};
  fuzz::read(std::make_shared<arrow::ColumnRequest>(column, rows, std::span<std::byte>{}));
  return 0;
}
