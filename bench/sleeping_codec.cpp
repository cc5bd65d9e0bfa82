// Stands in for libdeflate, and sleeps before it calls the real one, so that many threads can
// "decode" on few cores. Any thread may call it.
#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <thread>

namespace {

using Decompress = int(void*, const void*, size_t, void*, size_t, size_t*, size_t*);

std::atomic<int64_t> mean_ns, active, idle_ns, calls;

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(std::getenv("LIBDEFLATE"), RTLD_LAZY), name));
}

int64_t now_ns() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

}  // namespace

extern "C" {

void set_mean_nanoseconds(int64_t mean) { mean_ns = mean; }
// A clock that runs only while no thread decodes. Read it at such a time.
int64_t serial_nanoseconds() { return idle_ns + now_ns(); }

void* libdeflate_alloc_decompressor() { return real<void*()>(__func__)(); }
void libdeflate_free_decompressor(void* context) { real<void(void*)>(__func__)(context); }

int libdeflate_zlib_decompress_ex(void* context, const void* in, size_t size, void* out,
                                  size_t capacity, size_t* consumed, size_t* produced) {
  static Decompress* const decompress = real<Decompress>(__func__);
  // Equal times would hide what threads lose at a barrier.
  const double share = 0.5 + std::fmod(++calls * std::numbers::phi, 1);
  if (active++ == 0) idle_ns += now_ns();
  std::this_thread::sleep_for(std::chrono::nanoseconds(mean_ns) * share);
  const int result = decompress(context, in, size, out, capacity, consumed, produced);
  if (--active == 0) idle_ns -= now_ns();
  return result;
}

// The core asks for these too, but HDF5 has neither kind of stream.
void libdeflate_deflate_decompress_ex() { std::abort(); }
void libdeflate_gzip_decompress_ex() { std::abort(); }
}
