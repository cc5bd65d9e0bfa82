#include "store/http/curl.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <stdexcept>

namespace fastread {
namespace {

constexpr long kInitAll = 3;

constinit Curl loaded{};
auto& transfers = *new std::mutex;  // never destroyed, since exit leaves it locked

bool load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  const auto find = [&]<class Function>(Function*& function, const std::string& name) {
    function = reinterpret_cast<Function*>(dlsym(library, ("curl_" + name).c_str()));
    if (!function) throw std::runtime_error("the libcurl of " + path + " has no curl_" + name);
  };
  find(loaded.easy_init, "easy_init");
  find(loaded.easy_cleanup, "easy_cleanup");
  find(loaded.easy_setopt, "easy_setopt");
  find(loaded.easy_getinfo, "easy_getinfo");
  find(loaded.easy_header, "easy_header");
  find(loaded.easy_strerror, "easy_strerror");
  find(loaded.slist_append, "slist_append");
  find(loaded.slist_free_all, "slist_free_all");
  find(loaded.multi_init, "multi_init");
  find(loaded.multi_setopt, "multi_setopt");
  find(loaded.multi_add_handle, "multi_add_handle");
  find(loaded.multi_remove_handle, "multi_remove_handle");
  find(loaded.multi_socket_action, "multi_socket_action");
  find(loaded.multi_info_read, "multi_info_read");
  find(loaded.url, "url");
  find(loaded.url_cleanup, "url_cleanup");
  find(loaded.url_set, "url_set");
  find(loaded.url_get, "url_get");
  find(loaded.free, "free");
  Curl::Code (*global_init)(long);
  find(global_init, "global_init");
  if (const auto code = global_init(kInitAll)) throw std::runtime_error(loaded.easy_strerror(code));

  // Both are registered after OpenSSL's and the process's own, and so run before them.
  const auto lock = [] { transfers.lock(); };
  const auto unlock = [] { transfers.unlock(); };
  pthread_atfork(lock, unlock, unlock);
  std::atexit(lock);
  return true;
}

}  // namespace

void load_curl(const std::string& library) { [[maybe_unused]] static bool once = load(library); }

const Curl& curl() { return loaded; }

std::mutex& transfers_mutex() { return transfers; }

}  // namespace fastread
