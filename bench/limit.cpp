// The limit: bare loops that fetch rows from known offsets, with no planning and no checks on the
// input. limit.py calls them through ctypes, from one thread, and owns every buffer.
// Each returns 0 or an errno value.

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <vector>

// From the `deflate` wheel, which limit.py loads first.
extern "C" void* libdeflate_alloc_decompressor();
extern "C" int libdeflate_zlib_decompress(void* inflater, const void* in, size_t size, void* out,
                                          size_t capacity, size_t* produced);

// Mirrored by `_Job` in limit.py.
struct Job {
  const int64_t* chunk_offsets;
  const int64_t* chunk_sizes;
  const char* mapping;
  char* bounce;  // for O_DIRECT: a slot for each row, of its bytes and two alignments, rounded up
  int64_t slot_bytes;
  int64_t alignment;
  int64_t chunk_rows;
  int64_t row_bytes;
  int64_t descriptor;
  int64_t threads;

  int64_t offset_of(int64_t row) const {
    return chunk_offsets[row / chunk_rows] + row % chunk_rows * row_bytes;
  }
};

namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kPrefetchRows = 8;     // ahead of the copy: covers the latency of memory
constexpr int64_t kPrefetchBytes = 512;  // of a row; the hardware follows from there
constexpr unsigned kQueueDepth = 256;
constexpr unsigned kSubmitGroup = 32;  // the device starts while later reads are being queued

// One io_uring for each thread, which lives as long as the process.
class Ring {
 public:
  Ring() : descriptor_(static_cast<int>(syscall(SYS_io_uring_setup, kQueueDepth, &params_))) {
    if (descriptor_ < 0) {
      error_ = errno;
      return;
    }
    rings_ = map(params_.cq_off.cqes + params_.cq_entries * sizeof(io_uring_cqe) +
                     params_.sq_entries * sizeof(unsigned),
                 IORING_OFF_SQ_RING);
    entries_ = reinterpret_cast<io_uring_sqe*>(
        map(params_.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES));
    for (unsigned i = 0; !error_ && i < kQueueDepth; ++i) at<unsigned>(params_.sq_off.array)[i] = i;
  }

  int error() const { return error_; }

  void queue_read(int file, char* into, int64_t bytes, int64_t offset, int64_t tag) {
    const unsigned tail = counter(params_.sq_off.tail).load(std::memory_order_relaxed);
    io_uring_sqe& entry = entries_[tail % kQueueDepth] = {};
    entry.opcode = IORING_OP_READ;
    entry.fd = file;
    entry.addr = reinterpret_cast<uint64_t>(into);
    entry.len = static_cast<uint32_t>(bytes);
    entry.off = offset;
    entry.user_data = tag;
    counter(params_.sq_off.tail).store(tail + 1, std::memory_order_release);
  }

  // Whatever a signal keeps from being submitted goes with the next call.
  void submit(bool wait) {
    const unsigned queued = counter(params_.sq_off.tail) - counter(params_.sq_off.head);
    syscall(SYS_io_uring_enter, descriptor_, queued, wait, IORING_ENTER_GETEVENTS, nullptr, 0);
  }

  void reap(auto&& on_completion) {
    unsigned head = counter(params_.cq_off.head).load(std::memory_order_relaxed);
    const unsigned tail = counter(params_.cq_off.tail).load(std::memory_order_acquire);
    for (; head != tail; ++head) {
      on_completion(at<io_uring_cqe>(params_.cq_off.cqes)[head % params_.cq_entries]);
    }
    counter(params_.cq_off.head).store(head, std::memory_order_release);
  }

 private:
  char* map(size_t bytes, off_t region) {
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, region);
    if (address == MAP_FAILED) error_ = errno;
    return static_cast<char*>(address);
  }

  template <typename T>
  T* at(unsigned offset) {
    return reinterpret_cast<T*>(rings_ + offset);
  }

  std::atomic_ref<unsigned> counter(unsigned offset) {
    return std::atomic_ref(*at<unsigned>(offset));
  }

  io_uring_params params_{};
  int descriptor_;
  int error_ = 0;
  char* rings_ = nullptr;
  io_uring_sqe* entries_ = nullptr;
};

void copy_range(const Job& job, const int64_t* rows, int64_t count, char* out) {
  std::vector<const char*> sources(count);
  for (int64_t i = 0; i < count; ++i) sources[i] = job.mapping + job.offset_of(rows[i]);
  const int64_t prefetched = std::min(job.row_bytes, kPrefetchBytes);
  for (int64_t i = 0; i < count; ++i) {
    const char* ahead = sources[std::min(i + kPrefetchRows, count - 1)];
    for (int64_t byte = 0; byte < prefetched; byte += kCacheLineBytes) {
      __builtin_prefetch(ahead + byte);
    }
    std::memcpy(out + i * job.row_bytes, sources[i], job.row_bytes);
  }
}

int uring_range(const Job& job, const int64_t* rows, int64_t count, char* out, char* bounce) {
  thread_local Ring ring;
  if (ring.error()) return ring.error();
  const auto lead_of = [&](int64_t i) { return job.offset_of(rows[i]) % job.alignment; };
  int error = 0;
  for (int64_t queued = 0, done = 0; done < count;) {
    const int64_t most = std::min(count, done + kQueueDepth);
    for (const int64_t end = std::min(most, queued + kSubmitGroup); queued < end; ++queued) {
      const int64_t lead = lead_of(queued);
      const int64_t blocks = (lead + job.row_bytes + job.alignment - 1) / job.alignment;
      char* into = bounce ? bounce + queued * job.slot_bytes : out + queued * job.row_bytes;
      ring.queue_read(job.descriptor, into, blocks * job.alignment,
                      job.offset_of(rows[queued]) - lead, queued);
    }
    ring.submit(/*wait=*/queued == most);
    ring.reap([&](const io_uring_cqe& completion) {
      const auto i = static_cast<int64_t>(completion.user_data);
      if (completion.res < lead_of(i) + job.row_bytes) {
        error = completion.res < 0 ? -completion.res : EIO;
      } else if (bounce) {
        std::memcpy(out + i * job.row_bytes, bounce + i * job.slot_bytes + lead_of(i),
                    job.row_bytes);
      }
      ++done;
    });
  }
  return error;
}

}  // namespace

extern "C" int copy_rows(const Job& job, const int64_t* rows, int64_t count, char* out) {
#pragma omp parallel for num_threads(job.threads)
  for (int64_t part = 0; part < job.threads; ++part) {
    const int64_t begin = count * part / job.threads, end = count * (part + 1) / job.threads;
    copy_range(job, rows + begin, end - begin, out + begin * job.row_bytes);
  }
  return 0;
}

extern "C" int pread_rows(const Job& job, const int64_t* rows, int64_t count, char* out) {
  int error = 0;
#pragma omp parallel for num_threads(job.threads) schedule(dynamic) reduction(max : error)
  for (int64_t i = 0; i < count; ++i) {
    char* into = out + i * job.row_bytes;
    if (pread(job.descriptor, into, job.row_bytes, job.offset_of(rows[i])) != job.row_bytes) {
      error = EIO;
    }
  }
  return error;
}

extern "C" int uring_rows(const Job& job, const int64_t* rows, int64_t count, char* out) {
  int error = 0;
#pragma omp parallel for num_threads(job.threads) reduction(max : error)
  for (int64_t part = 0; part < job.threads; ++part) {
    const int64_t begin = count * part / job.threads, end = count * (part + 1) / job.threads;
    char* bounce = job.bounce ? job.bounce + begin * job.slot_bytes : nullptr;
    error = uring_range(job, rows + begin, end - begin, out + begin * job.row_bytes, bounce);
  }
  return error;
}

// For chunks of one row.
extern "C" int inflate_rows(const Job& job, const int64_t* rows, int64_t count, char* out) {
  int error = 0;
#pragma omp parallel for num_threads(job.threads) schedule(dynamic) reduction(max : error)
  for (int64_t i = 0; i < count; ++i) {
    thread_local void* const inflater = libdeflate_alloc_decompressor();
    if (libdeflate_zlib_decompress(inflater, job.mapping + job.chunk_offsets[rows[i]],
                                   job.chunk_sizes[rows[i]], out + i * job.row_bytes, job.row_bytes,
                                   nullptr) != 0) {
      error = EIO;
    }
  }
  return error;
}
