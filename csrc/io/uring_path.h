// The io_uring path: one long-lived thread keeps a deep queue of reads in flight. It has to be our
// own thread, since a thread's pending reads fail when it exits.
//
// Ownership: destroying the path waits for nothing; the thread exits once its reads have ended.
// Threads: as path.h says.
#pragma once

#include "io/path.h"

namespace fastread {

class UringPath : public IoPath {
 public:
  // Tries a real read. Throws std::system_error where io_uring is missing or refused.
  UringPath();
  ~UringPath() override;

  // False once the kernel has stopped accepting our calls.
  bool working() const;

  PathKind kind() const override { return PathKind::kUring; }
  void run(std::shared_ptr<ReadSet> reads) override;

 private:
  struct Inbox;
  class Loop;
  std::shared_ptr<Inbox> inbox_;
};

}  // namespace fastread
