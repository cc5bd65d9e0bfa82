#include "store/file_version.h"

#include <algorithm>

#include "store/descriptors.h"
#include "store/errors.h"

namespace fastread {
namespace {

os::FileStatus current_status(const FileVersion& version, const Descriptor& descriptor) {
  if (const auto status = os::status_of(descriptor.number())) return *status;
  throw ReadError(errno, version.path);
}

bool is_unchanged(const FileVersion& version, const os::FileStatus& now) {
  return now.size == version.size && now.mtime_ns == version.mtime_ns;
}

// As far as the file still reaches.
bool samples_match(const FileVersion& version, const Descriptor& descriptor) {
  return std::ranges::all_of(version.samples, [&](const auto& sample) {
    const auto& [offset, bytes] = sample;
    std::string now(bytes.size(), '\0');
    now.resize(
        read_fully(descriptor, version.path, offset, std::as_writable_bytes(std::span(now))));
    return bytes.starts_with(now);
  });
}

}  // namespace

void FileVersion::check_identity(const Descriptor& descriptor) const {
  const os::FileStatus now = current_status(*this, descriptor);
  if (now.device == device && now.inode == inode) return;
  // Some FUSE and network filesystems number a file anew whenever they look it up.
  if (!is_unchanged(*this, now) ||
      os::filesystem_of(descriptor.number()) != os::Filesystem::kNetwork ||
      !samples_match(*this, descriptor)) {
    throw ReadError("the file has been replaced since it was opened; open it again", path);
  }
}

void FileVersion::check_contents(const Descriptor& descriptor, uint64_t end) const {
  const os::FileStatus now = current_status(*this, descriptor);
  if (is_unchanged(*this, now)) return;
  if (now.size >= size || !samples_match(*this, descriptor)) {
    throw ReadError("the file has changed since it was opened; open it again", path);
  }
  if (end > now.size) {
    throw ReadError("the file has been cut short (truncated) here since it was opened", path,
                    now.size);
  }
}

}  // namespace fastread
