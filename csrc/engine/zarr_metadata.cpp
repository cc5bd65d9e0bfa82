#include "engine/zarr_metadata.h"

#include <algorithm>
#include <cstdlib>

#include "store/process.h"

namespace fastread {

ZarrMetadata::Fields::Fields(std::string_view json) {
  std::string field;
  int depth = 0;
  bool in_string = false, escaped = false;
  for (const char next : json) {
    if (in_string) {
      in_string = escaped || next != '"';
      escaped = !escaped && next == '\\';
    } else {
      if (static_cast<unsigned char>(next) <= ' ') continue;
      if ((next == '{' || next == '[') && depth++ == 0) continue;
      if (next == '}' || next == ']') --depth;
      if (depth == 0 || (depth == 1 && next == ',')) {
        if (field.starts_with("\"shape\"")) {
          for (size_t at = field.find('['); at != field.npos; at = field.find(',', at + 1)) {
            shape.push_back(std::strtoull(&field[at + 1], nullptr, 10));
          }
        } else if (!field.starts_with("\"attributes\"")) {
          others.insert(field);
        }
        field.clear();
        continue;
      }
      in_string = next == '"';
    }
    field += next;
  }
}

ZarrMetadata::ZarrMetadata(std::shared_ptr<const Folder> folder, std::string key,
                           std::string_view text)
    : folder_(std::move(folder)), key_(std::move(key)), opened_(text) {}

void ZarrMetadata::verify() const {
  Folder::Member known;
  if (!may_block()) {  // else the folder would take it on trust
    std::lock_guard lock(process_mutex());
    known = verified_;
  }
  Folder::Member now = folder_->open(key_, known);
  if (!now.blob) {
    ReadError error("the array's metadata is gone, so its store has been removed or moved",
                    folder_->find(key_).blob->name());
    error.code = ENOENT;
    throw error;
  }
  if (now.blob == known.blob || !has_text()) return;
  std::string text(*now.size, '\0');
  now.blob->read(now.start, std::as_writable_bytes(std::span(text)));
  const auto found = Fields(text);
  if (found.others != opened_.others ||
      !std::ranges::equal(found.shape, opened_.shape, std::greater_equal())) {
    throw ReadError("the array has been replaced or has shrunk since it was opened; open it again",
                    now.blob->name());
  }
  std::lock_guard lock(process_mutex());
  std::swap(verified_, now);  // the old file is closed after the lock is released
}

}  // namespace fastread
