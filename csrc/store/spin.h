// A short busy wait. Sleeping and being woken takes longer than the rest of a warm batch does, so a
// thread that expects news soon polls first. Any thread may call it.
#pragma once

#include <chrono>
#include <thread>

namespace fastread {

template <class Ready>
void spin_until(Ready ready) {
  constexpr std::chrono::microseconds kLongest(80);
  const auto deadline = std::chrono::steady_clock::now() + kLongest;
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace fastread
