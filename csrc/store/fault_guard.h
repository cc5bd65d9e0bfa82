// Survives the SIGBUS that a mapping gives when its file is cut short or can't be read.
//
// Threads: any. A SIGBUS outside guarded() goes to the handler that ours displaced.
#pragma once

namespace fastread {

// Puts our handler in place. Call it for each batch: faulthandler and DataLoader workers install
// theirs whenever they like.
void install_fault_guard();

bool call_guarded(void (*body)(void*), void* argument);

// Calls `body`, and returns false if a fault ended it. `body` is left by a jump, so it may own
// nothing and hold no lock.
template <class Body>
bool guarded(Body body) {
  return call_guarded([](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
}

}  // namespace fastread
