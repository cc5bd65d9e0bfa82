// A real file for a test, which is removed afterwards. For one thread.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>
#include <vector>

#include "engine/engine.h"
#include "store/file.h"

namespace fastread {

inline std::vector<std::byte> patterned_bytes(size_t size) {
  std::vector<std::byte> bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = std::byte(i * 31 + i / 251);
  return bytes;
}

struct TemporaryFile {
  explicit TemporaryFile(size_t size) : TemporaryFile(patterned_bytes(size)) {}
  explicit TemporaryFile(std::vector<std::byte> contents)
      : bytes(std::move(contents)), descriptor(mkstemp(path.data())) {
    const size_t size = bytes.size();
    REQUIRE(write(descriptor.number(), bytes.data(), size) == static_cast<ssize_t>(size));
    const auto now = os::status_of(descriptor.number()).value();
    file = std::make_shared<File>(FileVersion{path, now.device, now.inode, size, now.mtime_ns, {}});
  }
  ~TemporaryFile() { unlink(path.c_str()); }

  void cut_to(size_t size) const { REQUIRE(ftruncate(descriptor.number(), size) == 0); }

  std::vector<std::byte> bytes;
  std::string path = std::filesystem::temp_directory_path() / "fastread-XXXXXX";
  Descriptor descriptor;
  std::shared_ptr<File> file;
};

// "auto" and each backend that this kernel allows.
inline std::vector<std::optional<BackendKind>> available_backends() {
  std::vector<std::optional<BackendKind>> kinds{std::nullopt, BackendKind::kPread,
                                                BackendKind::kMmap};
  try {
    const Engine probe({.threads = 1, .cache_bytes = 0, .forced_backend = BackendKind::kUring});
    kinds.push_back(BackendKind::kUring);
  } catch (const std::system_error& refusal) {
    MESSAGE("skipped: ", refusal.what());
  }
  return kinds;
}

}  // namespace fastread
