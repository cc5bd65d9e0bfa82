#include "store/http/curl.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <stdexcept>

namespace fastread {
namespace {

constexpr long kInitAll = 3;

const Curl* loaded = nullptr;
auto& transfers = *new std::mutex;  // never destroyed, since exit leaves it locked

bool load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  loaded = new Curl{path, library};
  if (const auto code = loaded->global_init(kInitAll)) {
    throw std::runtime_error(loaded->easy_strerror(code));
  }

  // Both are registered after OpenSSL's and the process's own, and so run before them.
  const auto lock = [] { transfers.lock(); };
  const auto unlock = [] { transfers.unlock(); };
  pthread_atfork(lock, unlock, unlock);
  std::atexit(lock);
  return true;
}

}  // namespace

Curl::Symbol Curl::find(const std::string& name) const {
  if (void* address = dlsym(library, ("curl_" + name).c_str())) return {address};
  throw std::runtime_error("the libcurl of " + path + " has no curl_" + name);
}

void load_curl(const std::string& library) { [[maybe_unused]] static bool once = load(library); }

const Curl& curl() { return *loaded; }

std::mutex& transfers_mutex() { return transfers; }

}  // namespace fastread
