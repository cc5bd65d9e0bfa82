#include "store/folder.h"

#include <sys/stat.h>

#include "store/lazy_file.h"

namespace fastread {
namespace {

template <class Open>
Folder::Member unless_absent(Open open) try {
  const std::shared_ptr<const Blob> blob = open();
  return {blob, 0, blob->size()};
} catch (const ReadError& error) {
  if (error.code != ENOENT) throw;
  return {};
}

}  // namespace

Folder::Member Folder::open(const std::string& key, const Member& known) const {
  if (known.blob) return known;
  return unless_absent([blob = find(key).blob] {
    blob->open();
    return blob;
  });
}

Folder::Member Directory::find(const std::string& key) const {
  return {std::make_shared<LazyFile>(prefix_ + key)};
}

Folder::Member Directory::open(const std::string& key, const Member& known) const {
  if (known.blob && (on_network_ || known.blob->as_file()->is_at_its_path())) return known;
  Member opened = unless_absent([&] { return File::for_ranges(prefix_ + key); });
  if (!opened.blob) check_absent(key);
  return opened;
}

// git-annex and DVC leave such a link for content that has not been fetched, and a folder of chunks
// may be a link to a disk that is not mounted.
void Directory::check_absent(const std::string& key) const {
  const std::string member = prefix_ + key;
  struct stat status;
  for (std::string path = member; path.size() > prefix_.size(); path.resize(path.rfind('/'))) {
    if (lstat(path.c_str(), &status) != 0) continue;
    if (!S_ISLNK(status.st_mode) || (path != member && stat(path.c_str(), &status) == 0)) return;
    throw ReadError("it is a link to a file or folder that is missing", path);
  }
}

}  // namespace fastread
