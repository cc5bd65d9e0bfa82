#include "store/process.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <thread>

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

long major_faults_of_this_thread() {
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_majflt;
}

void start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    // Started by a computing thread, it would inherit that one's policy.
    const sched_param no_priority{};
    if (sched_getscheduler(0) == SCHED_BATCH) sched_setscheduler(0, SCHED_OTHER, &no_priority);
    body();
  }).detach();
}

}  // namespace fastread
