// Where one column of Arrow IPC files lies: a tree of nodes, each with an array in every batch.
//
// Ownership: a column shares its blobs. Threads: any, once it is built.
#pragma once

#include <string>
#include <vector>

#include "engine/blob_set.h"
#include "engine/engine.h"

namespace fastread::arrow {

// As BUFFER in formats/arrow/nodes.py. A compressed one starts with its decoded size.
struct StoredBuffer {
  enum Codec : uint64_t { kNone, kLz4Frame, kZstd };

  uint64_t offset, size, blob;
  Codec codec;
};

// As ARRAY in formats/arrow/nodes.py.
struct Array {
  uint64_t length;
  // The child's arrays that a dictionary's codes, or views, refer to.
  uint64_t first_child, end_child;
  StoredBuffer validity;  // empty without nulls
  StoredBuffer data;
};

struct Node {
  // As Encoding in formats/arrow/nodes.py.
  enum Encoding {
    kNull,
    kBits,
    kFixed,       // `width` bytes an item
    kOffsets,     // of `width` bytes, into the child: a list, or a string of bytes
    kGroups,      // `width` items of each child: a list of fixed size, or a struct
    kDictionary,  // codes of `width` bytes for the child's items
    kViews,       // strings, which lie in the child unless they are short
  };

  Encoding encoding;
  uint64_t width;
  std::vector<Array> arrays;
  std::vector<size_t> children;
  std::vector<uint64_t> starts;  // the first item of each array, and then their number
};

class Column {
 public:
  explicit Column(std::string column_name) : name(std::move(column_name)) {}

  // Blobs are numbered in turn. Nodes are too, and each comes after its children: the root is last.
  void add_blob(std::shared_ptr<const Blob> blob) {
    numbers_.push_back(blobs.add(std::move(blob)));
  }
  void add_node(int encoding, uint64_t width, std::span<const Array> arrays,
                std::vector<size_t> children) {
    Node node{
        Node::Encoding(encoding), width, {arrays.begin(), arrays.end()}, std::move(children), {0}};
    for (Array& array : node.arrays) {
      array.validity.blob = array.data.blob = numbers_.at(array.data.blob);
      stored_bytes += array.data.size;
      node.starts.push_back(node.starts.back() + array.length);
    }
    nodes.push_back(std::move(node));
  }

  void drop_from_cache(Engine& engine) const { engine.runtime()->cache.forget({id}); }
  ReadError damage(const std::string& cause, const StoredBuffer& buffer) const {
    return {cause, blobs.blob(buffer.blob).name(), static_cast<int64_t>(buffer.offset)};
  }

  const uint64_t id = ChunkCache::new_array_id();
  const std::string name;
  BlobSet blobs;
  std::vector<Node> nodes;
  uint64_t stored_bytes = 0;

 private:
  std::vector<uint32_t> numbers_;  // a file that is given twice has one number in `blobs`
};

}  // namespace fastread::arrow
