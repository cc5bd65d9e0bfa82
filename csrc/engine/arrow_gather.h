// One stage of an Arrow request: pieces of a node's buffers, compressed or not, go to one output.
//
// Ownership: it borrows the request and the buffers' descriptions.
// Threads: the request's coroutine.
#pragma once

#include <map>

#include "engine/arrow_column.h"
#include "engine/request.h"

namespace fastread::arrow {

class Gather {
 public:
  Gather(Request& request, const Column& column) : request_(request), column_(column) {}

  // Throws ReadError if the buffer can't hold these bytes.
  void add(const StoredBuffer& buffer, uint64_t offset, uint64_t bytes, uint64_t target);
  Task copy_to(std::byte* out);

 private:
  struct Piece {
    uint64_t offset, bytes, target;
  };
  using Compressed = std::map<const StoredBuffer*, std::vector<Piece>>;

  ChunkCache::Chunk decode(const StoredBuffer& buffer, std::span<const std::byte> stored) const;
  void place(const Compressed::value_type& wanted, const std::byte* decoded, std::byte* out) const;

  Request& request_;
  const Column& column_;
  std::vector<Run> runs_;
  Compressed compressed_;
};

}  // namespace fastread::arrow
