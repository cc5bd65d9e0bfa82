#include "engine/zip_request.h"

#include <stdexcept>

namespace fastread {

ZipRequest::ZipRequest(std::shared_ptr<const BlobSet> file,
                       std::span<const codec::ZipMember> members, std::span<std::byte> out)
    : Request(std::move(file)), members_(members), causes_(members.size()) {
  for (const codec::ZipMember& member : members) {
    if (member.size > out.size()) throw std::invalid_argument("the output is too small");
    outputs_.push_back(out.first(member.size));
    out = out.subspan(member.size);
  }
  if (!out.empty()) throw std::invalid_argument("the output is too large");
}

Task ZipRequest::read() {
  std::vector<Extent> extents;
  for (uint32_t position = 0; position < members_.size(); ++position) {
    const codec::ZipMember& member = members_[position];
    extents.push_back(
        {.offset = member.start, .bytes = member.stop - member.start, .tag = position});
    counters().bytes_requested += member.size;
  }
  const auto decode = [&](const Fetched& fetched) {
    const int64_t start = now_ns();
    const uint32_t position = fetched.extent.tag;
    try {
      codec::decode_zip_member(members_[position], fetched.bytes, outputs_[position]);
    } catch (const DecodeError& error) {
      causes_[position] = error.what();
    }
    counters().decode_ns += now_ns() - start;
  };
  co_await fetch().read(std::move(extents), decode);
}

std::pair<size_t, std::string> ZipRequest::first_damage() const {
  for (size_t position = 0; position < causes_.size(); ++position) {
    if (!causes_[position].empty()) return {position, causes_[position]};
  }
  return {};
}

}  // namespace fastread
