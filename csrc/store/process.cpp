#include "store/process.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <thread>

#include "os/os.h"

namespace fastread {
namespace {

constinit std::mutex mutex;
constinit std::atomic<uint64_t> generation = 0;
constinit std::atomic<uint64_t> allowed_bytes = std::numeric_limits<int64_t>::max();

[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                   [] {
                     ++generation;
                     mutex.unlock();
                   });

// A new thread inherits the mask of the one that starts it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL, SIGSYS}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

std::mutex& process_mutex() { return mutex; }
uint64_t fork_generation() { return generation; }
uint64_t memory_limit() { return allowed_bytes; }
void set_memory_limit(uint64_t bytes) { allowed_bytes = bytes; }

void start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread([name, body = std::move(body)] {
    os::name_thread(name);
    os::set_batch_scheduling(false);  // which it would inherit from a computing thread
    body();
  }).detach();
}

}  // namespace fastread
