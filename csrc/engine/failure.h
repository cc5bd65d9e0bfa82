// The exception being handled, as plain values that a binding can turn into its own. Any thread.
#pragma once

#include <new>
#include <system_error>

#include "store/errors.h"

namespace fastread {

struct Failure {
  enum Kind { kCorrupt, kSystem, kMemory, kArgument, kOther };

  Kind kind = kOther;
  std::string cause = {};
  int code = 0;
  std::string path = {};
  std::string dataset = {};
  int64_t offset = ReadError::kNoOffset;
};

// Only inside a catch block.
inline Failure current_failure() {
  try {
    throw;
  } catch (const ReadError& error) {
    const auto kind = error.code ? Failure::kSystem : Failure::kCorrupt;
    return {kind, error.what(), error.code, error.path, error.dataset, error.offset};
  } catch (const std::system_error& error) {
    return {Failure::kSystem, error.what(), error.code().value()};
  } catch (const std::bad_alloc&) {
    return {Failure::kMemory, "not enough memory to read this batch"};
  } catch (const std::invalid_argument& error) {
    return {Failure::kArgument, error.what()};
  } catch (const std::exception& error) {
    return {Failure::kOther, error.what()};
  }
}

}  // namespace fastread
