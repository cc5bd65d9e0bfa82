// Calls from the core to a function of the program, such as one that signs a URL.
//
// The core never runs that function: it queues the call, and a thread of the program takes and
// answers it. So none of our threads needs the GIL, and none is in Python when that exits.
//
// Ownership: a Callback owns its handle, and gives it back through take_calls() when it is
// destroyed. Threads: any. A forked child starts with an empty queue.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace fastread {

class Callback {
 public:
  explicit Callback(void* handle) : handle_(handle) {}
  Callback(const Callback&) = delete;
  ~Callback();

  void* handle() const { return handle_; }

 private:
  void* const handle_;
};

// It must be answered or failed, once.
struct Call {
  using Answer = std::vector<std::string>;

  void answer(Answer& values) const { done(std::move(values), nullptr); }
  // Without an errno, the data is at fault.
  void fail(int errno_code, const std::string& cause) const;

  std::shared_ptr<const Callback> callback;
  std::string name;  // of the blob
  uint64_t offset = 0;
  uint64_t bytes = 0;  // 0 asks for a signature
  std::function<void(Answer, std::exception_ptr)> done;
};

struct Calls {
  std::vector<Call> waiting;
  std::vector<void*> released;  // handles
};

void queue_call(Call call);
// Waits until there is something to take.
Calls take_calls();

}  // namespace fastread
