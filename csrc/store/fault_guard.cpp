#include "store/fault_guard.h"

#include <atomic>
#include <csetjmp>
#include <csignal>

#include "store/process.h"

namespace fastread {
namespace {

// Initial-exec, since the other TLS models may allocate on first use, which a handler must not.
[[gnu::tls_model("initial-exec")]] constinit thread_local sigjmp_buf* recovery = nullptr;

constinit struct sigaction displaced{};
constinit std::atomic<bool> passed_on = false;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  // Not sent by kill or raise, whose code is positive on macOS.
  const bool fault = info->si_code > 0 && info->si_code != SI_USER;
  if (recovery && fault) {
    // Restored here and not by the jump, which would cost a system call for every copy.
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    siglongjmp(*recovery, 1);
  }
  if (displaced.sa_handler == SIG_IGN && !fault) return;

  // The displaced handler gets one turn. It may hand the signal back to ours, which it displaced
  // earlier, or do nothing, as a disabled faulthandler does; then it is the default's turn.
  if (displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN ||
      passed_on.exchange(true)) {
    std::signal(signal, SIG_DFL);
    if (!fault) std::raise(signal);  // a fault comes again by itself
    return;
  }
  if (displaced.sa_flags & SA_SIGINFO) {
    displaced.sa_sigaction(signal, info, context);
  } else {
    displaced.sa_handler(signal);
  }
  if (!fault) passed_on = false;
}

bool is_ours(const struct sigaction& action) {
  return action.sa_sigaction == on_bus_error && (action.sa_flags & SA_SIGINFO);
}

}  // namespace

void install_fault_guard() {
  struct sigaction current;
  sigaction(SIGBUS, nullptr, &current);
  if (is_ours(current)) return;

  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  // With SA_NODEFER, a signal that is handed back arrives while `passed_on` is still set.
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  std::lock_guard lock(process_mutex());
  sigaction(SIGBUS, &ours, &current);
  if (current.sa_sigaction != on_bus_error) displaced = current;
  passed_on = false;
}

bool call_guarded(void (*body)(void*), void* argument) {
  sigjmp_buf point;
  if (sigsetjmp(point, 0) != 0) {
    recovery = nullptr;
    return false;
  }
  recovery = &point;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  body(argument);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  recovery = nullptr;
  return true;
}

}  // namespace fastread
