// What the whole process shares, and how it survives fork.
//
// A child has only the thread that forked. So state that outlives a fork is guarded by one mutex,
// which fork holds; all else (threads, rings, their locks) is left behind and built again.
// Threads: any.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

namespace fastread {

// Never held across I/O.
std::mutex& process_mutex();

// Differs between a process and any of its forked descendants.
uint64_t fork_generation();

// The one T of this process, made on first use and never destroyed. A forked child makes its own.
template <class T>
T& of_this_process() {
  struct Made {
    uint64_t generation = fork_generation();
    T value;
  };
  static constinit std::atomic<Made*> latest = nullptr;
  const auto is_ours = [](const Made* made) {
    return made && made->generation == fork_generation();
  };
  if (!is_ours(latest)) {
    std::lock_guard lock(process_mutex());
    if (!is_ours(latest)) latest = new Made;
  }
  return latest.load()->value;
}

// The memory that the process may use, which sizes the mappings and the spare buffers.
uint64_t memory_limit();
void set_memory_limit(uint64_t bytes);

// Starts a detached thread that leaves signals to the program's own threads. We never join a
// thread, since it may be stuck in a read. Throws std::system_error.
void start_thread(const char* name, std::function<void()> body);

}  // namespace fastread
