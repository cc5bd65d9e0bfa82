// The document that describes a Zarr array. As long as it is there and says the same, a chunk that
// is absent was never written, and one that is present is encoded as it was at open.
//
// Ownership: it shares its folder. Threads: any.
#pragma once

#include <set>
#include <vector>

#include "store/folder.h"

namespace fastread {

class ZarrMetadata {
 public:
  // Without `text`, the document only has to be there.
  ZarrMetadata(std::shared_ptr<const Folder> folder, std::string key, std::string_view text);

  bool may_block() const { return folder_->may_block(); }
  bool has_text() const { return !opened_.others.empty(); }
  // Throws ReadError if it has gone, or differs in more than appending changes: the attributes, and
  // a shape that grows.
  void verify() const;

 private:
  struct Fields {
    explicit Fields(std::string_view json);

    std::vector<uint64_t> shape;
    std::set<std::string> others;  // the text of each but the attributes, without white space
  };

  const std::shared_ptr<const Folder> folder_;
  const std::string key_;
  const Fields opened_;
  mutable Folder::Member verified_;  // guarded by process_mutex()
};

}  // namespace fastread
