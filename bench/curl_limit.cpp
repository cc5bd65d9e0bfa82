// The limit for object storage: a bare loop of libcurl's multi interface over known offsets, with
// handles and connections kept. It checks nothing but the number of bytes.

#include <dlfcn.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <string>

namespace {

constexpr int kUrl = 10002, kRange = 10007, kWriteFunction = 20011, kWriteData = 10001;
constexpr int kMaxConnects = 6;

struct Row {
  void* easy;
  char* next = nullptr;
  char* end = nullptr;
};

size_t receive(const char* data, size_t, size_t bytes, Row* row) {
  if (bytes > static_cast<size_t>(row->end - row->next)) return 0;
  std::memcpy(row->next, data, bytes);
  row->next += bytes;
  return bytes;
}

struct Loop {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  void* library;
  std::string url;
  void* (*easy_init)() = find<void*()>("curl_easy_init");
  int (*set)(void*, int, ...) = find<int(void*, int, ...)>("curl_easy_setopt");
  int (*set_multi)(void*, int, ...) = find<int(void*, int, ...)>("curl_multi_setopt");
  int (*add)(void*, void*) = find<int(void*, void*)>("curl_multi_add_handle");
  int (*remove)(void*, void*) = find<int(void*, void*)>("curl_multi_remove_handle");
  int (*perform)(void*, int*) = find<int(void*, int*)>("curl_multi_perform");
  int (*poll)(void*, void*, unsigned, int,
              int*) = find<int(void*, void*, unsigned, int, int*)>("curl_multi_poll");
  void* multi = find<void*()>("curl_multi_init")();
  std::deque<Row> rows = {};
};

}  // namespace

extern "C" {

// `library` is linked to libcurl.
Loop* open_loop(const char* library, const char* url) {
  return new Loop{dlopen(library, RTLD_NOW), url};
}

void close_loop(Loop* loop) {
  for (const Row& row : loop->rows) loop->find<void(void*)>("curl_easy_cleanup")(row.easy);
  loop->find<int(void*)>("curl_multi_cleanup")(loop->multi);
  delete loop;
}

// Returns how many rows did not come.
int64_t get_rows(Loop* loop, const int64_t* offsets, int64_t count, int64_t row_bytes, char* out) {
  while (std::ssize(loop->rows) < count) {
    Row& row = loop->rows.emplace_back(loop->easy_init());
    loop->set(row.easy, kUrl, loop->url.c_str());
    loop->set(row.easy, kWriteFunction, &receive);
    loop->set(row.easy, kWriteData, &row);
  }
  loop->set_multi(loop->multi, kMaxConnects, static_cast<long>(count));
  for (int64_t i = 0; i < count; ++i) {
    Row& row = loop->rows[i];
    row.next = out + i * row_bytes;
    row.end = row.next + row_bytes;
    const auto range =
        std::to_string(offsets[i]) + '-' + std::to_string(offsets[i] + row_bytes - 1);
    loop->set(row.easy, kRange, range.c_str());
    loop->add(loop->multi, row.easy);
  }
  for (int running; loop->perform(loop->multi, &running) == 0 && running > 0;) {
    loop->poll(loop->multi, nullptr, 0, 1000, nullptr);
  }
  int64_t missing = 0;
  for (int64_t i = 0; i < count; ++i) {
    loop->remove(loop->multi, loop->rows[i].easy);
    missing += loop->rows[i].next != loop->rows[i].end;
  }
  return missing;
}
}
