#include "store/remote/remote_blob.h"

#include <future>

namespace fastread {

RemoteBlob::RemoteBlob(RemoteObject object)
    : object_(std::move(object)), size_(object_.size.value_or(kUnknownSize)) {}

bool RemoteBlob::pin_size(uint64_t size) const {
  uint64_t known = kUnknownSize;
  return size_.compare_exchange_strong(known, size) || known == size;
}

// Takes no lock, which a fork could leave locked.
const DiskCopy* RemoteBlob::disk_copy() const {
  const DiskCopy* first = disk_copy_;
  if (first || !is_open()) return first;
  const std::string known = version();
  if (known.empty()) return nullptr;
  auto fresh = std::make_unique<const DiskCopy>(object_.cache_folder, name(),
                                                object_.scope + '\n' + known, size(), made_at_ns_);
  return disk_copy_.compare_exchange_strong(first, fresh.get()) ? fresh.release() : first;
}

void RemoteBlob::open() const {
  if (!is_open()) wait_for({.bytes = 1});
}

void RemoteBlob::read(uint64_t offset, std::span<std::byte> into) const {
  if (into.empty()) return;
  const std::string bytes = wait_for({offset, into.size()});
  if (bytes.size() != into.size()) throw cut_short(offset);
  std::memcpy(into.data(), bytes.data(), into.size());
}

std::string RemoteBlob::wait_for(ByteRange range) const {
  Traffic uncounted;
  const auto reply = std::make_shared<std::promise<std::string>>();
  auto awaited = reply->get_future();
  get({range, &uncounted, [] { return false; },
       [reply](std::string bytes, std::exception_ptr error) {
         error ? reply->set_exception(error) : reply->set_value(std::move(bytes));
       }});
  return awaited.get();
}

}  // namespace fastread
