#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

// ThreadSanitizer can't see the reference counts of exceptions, which are inside libstdc++. So to
// it the last owner, who frees one, races with all who have read it.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:exception_ptr::_M_release\n"
         "race:std::runtime_error::~runtime_error\n"
         "race:fastread::ReadError::~ReadError\n"
         "race:__cxa_end_catch\n";
}
