// The one way in which a read fails. A plain value.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

namespace fastread {

struct ReadError : std::runtime_error {
  static constexpr int64_t kNoOffset = -1;

  // The system refused, with this errno.
  ReadError(int errno_code, std::string file, int64_t at = kNoOffset)
      : ReadError(std::strerror(errno_code), std::move(file), at) {
    code = errno_code;
  }
  // A server or the network refused. The errno is the nearest in meaning.
  ReadError(int errno_code, const std::string& cause, std::string file)
      : ReadError(cause, std::move(file)) {
    code = errno_code;
  }
  // The file does not hold what its layout promises.
  ReadError(const std::string& cause, std::string file, int64_t at = kNoOffset)
      : std::runtime_error(cause), path(std::move(file)), offset(at) {}

  int code = 0;
  std::string path;
  std::string dataset;  // filled in by whoever knows it
  int64_t offset;
};

}  // namespace fastread
