// The document that describes a Zarr array. As long as it is there and says the same, a chunk that
// is absent was never written, and one that is present is encoded as it was at open.
//
// Ownership: it shares its folder. Threads: any.
#pragma once

#include <set>

#include "store/folder.h"

namespace fastread {

class ZarrMetadata {
 public:
  // Without `text`, the document only has to be there.
  ZarrMetadata(std::shared_ptr<const Folder> folder, std::string key, std::string_view text);

  bool may_block() const { return folder_->may_block(); }
  bool has_text() const { return !fields_.empty(); }
  // Throws ReadError if it has gone, or differs in more than the shape and the attributes, which
  // appending changes.
  void verify() const;

 private:
  const std::shared_ptr<const Folder> folder_;
  const std::string key_;
  const std::set<std::string> fields_;
  mutable Folder::Member verified_;  // guarded by process_mutex()
};

}  // namespace fastread
