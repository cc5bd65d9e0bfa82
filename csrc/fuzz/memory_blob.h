// Runs a request over the fuzzer's input. Damage may be refused, and that is all it may do.
//
// Ownership: the blob has its own copy. Threads: the fuzzer's.
#pragma once

#include <algorithm>

#include "engine/submission.h"
#include "store/process.h"

namespace fastread::fuzz {

class MemoryBlob final : public Blob {
 public:
  explicit MemoryBlob(std::span<const std::byte> bytes) : bytes_(bytes.begin(), bytes.end()) {}

  const std::string& name() const override { return name_; }
  const Profile& profile() const override { return kLocalProfile; }
  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t offset, std::span<std::byte> into) const override {
    if (offset + into.size() > size()) throw cut_short(offset);
    std::copy_n(bytes_.data() + offset, into.size(), into.begin());
  }
  void verify(uint64_t) const override {}

 private:
  const std::string name_ = "input";
  const std::vector<std::byte> bytes_;
};

inline void read(std::shared_ptr<Request> request) {
  set_memory_limit(16 << 20);
  static Engine& engine = *new Engine({.threads = 1, .cache_bytes = 0, .forced_backend = {}});
  Submission submission;
  submission.add(std::move(request), engine, std::make_shared<Counters>());
  submission.start(/*caller_helps=*/true);
  while (!submission.wait(1)) {
  }
  try {
    submission.check();
  } catch (const ReadError&) {
  } catch (const std::bad_alloc&) {
  }
}

}  // namespace fastread::fuzz
