// One version of some stored bytes: all that the engine may assume about where data lies.
//
// Ownership: whoever starts a read keeps its blob until the read has ended.
// Threads: any. All methods that fail throw ReadError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "store/errors.h"

namespace fastread {

class File;
class RemoteBlob;

// How a blob's storage is best read.
struct Profile {
  uint64_t gap_bytes;   // the longest hole that is worth reading to save a request
  uint64_t read_bytes;  // merging never makes a read longer than this
  size_t depth;         // how many reads are worth having in flight
  bool may_block;       // a call may take long or never end, so the user's thread makes none
};

class Blob {
 public:
  virtual ~Blob() = default;

  // Its path or URL, for errors.
  virtual const std::string& name() const = 0;
  virtual const Profile& profile() const = 0;

  // A blob that was made from its name alone learns its size and identity from the first call that
  // succeeds. The error's code is ENOENT if there is no such blob. Others do nothing.
  virtual void open() const {}
  // Only once it is open.
  virtual uint64_t size() const = 0;

  // Fills `into` with blocking reads; the end of the blob is an error.
  virtual void read(uint64_t offset, std::span<std::byte> into) const = 0;

  // Throws unless the blob is still this version, at least up to `end`. If it returns, the reads
  // that ended before the call gave this version's bytes.
  virtual void verify(uint64_t end) const = 0;

  // Null unless it can be mapped, probed and read by a ring.
  virtual const File* as_file() const { return nullptr; }
  // Null unless requests can be sent for it without a thread that waits.
  virtual const RemoteBlob* as_remote() const { return nullptr; }

  // The error for wanted bytes at `offset` that the blob does not have.
  ReadError cut_short(uint64_t offset) const {
    return {"the data runs past the end of the file, which is truncated or damaged", name(),
            static_cast<int64_t>(offset)};
  }
};

}  // namespace fastread
