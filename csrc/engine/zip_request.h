// Reads members of a zip file, and lays their contents end to end.
//
// Ownership: it borrows `members` and `out` until it has finished.
// Threads: as request.h says. first_damage() is for after it has finished.
#pragma once

#include "codec/zip_member.h"
#include "engine/request.h"

namespace fastread {

class ZipRequest final : public Request {
 public:
  // `file` has one blob. Throws std::invalid_argument unless the members fill `out`.
  ZipRequest(std::shared_ptr<const BlobSet> file, std::span<const codec::ZipMember> members,
             std::span<std::byte> out);

  // A member's position and the cause, which is empty if all are intact. The caller has its name.
  std::pair<size_t, std::string> first_damage() const;

 private:
  Task read() override;

  const std::span<const codec::ZipMember> members_;
  std::vector<std::span<std::byte>> outputs_;
  std::vector<std::string> causes_;
};

}  // namespace fastread
