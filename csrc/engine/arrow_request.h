// Reads rows of an Arrow column, from its root down: offsets or codes, and then what they lead to.
//
// Ownership: the request shares the column, and owns its results except for `out`.
// Threads: items() is for after it has finished.
#pragma once

#include "engine/arrow_gather.h"
#include "engine/shared_bytes.h"

namespace fastread::arrow {

// One node's share of the rows. All that lies within a null is null too, and zero or empty.
struct Items {
  uint64_t count = 0;
  // A byte an item, or nothing if none is null.
  SharedBytes is_null;
  // A byte for each bit; the items themselves; or for lists and strings, count + 1 int64 offsets.
  // A dictionary has none: its child holds its items, decoded.
  SharedBytes values;
};

class ColumnRequest final : public Request {
 public:
  // Unless `out` is empty, it takes the values of the first node, which must be bits or fixed.
  ColumnRequest(const std::shared_ptr<const Column>& column, std::span<const int64_t> rows,
                std::span<std::byte> out);

  const Items& items(size_t node) const { return items_.at(node); }

 private:
  struct Range {
    static constexpr uint64_t kNulls = -1;  // in place of an array

    uint64_t array, start, length;
  };
  using Ranges = std::vector<Range>;

  Task read() override;
  bool is_quick() const override;
  std::string name_for(const ReadError&) const override { return name_; }

  Task take(size_t number, Ranges ranges);
  Task split_at_nulls(const Node& node, Ranges& ranges);
  Task read_bits(const Node& node, StoredBuffer Array::* buffer, const Ranges& ranges,
                 SharedBytes& bits);
  Task read_fixed(const Node& node, const Ranges& ranges, uint64_t extra, SharedBytes& values);
  Task follow_offsets(const Node& node, const Ranges& ranges, Items& items);
  Task follow_codes(const Node& node, const Ranges& ranges);
  Task follow_views(const Node& node, const Ranges& ranges, Items& items);

  static Range locate(const Node& node, uint64_t item);
  void check(const Node& node, uint64_t array, bool is_sound, const char* cause) const;

  const Column& column_;
  const std::string name_;
  Ranges rows_;
  std::vector<Items> items_;
};

}  // namespace fastread::arrow
