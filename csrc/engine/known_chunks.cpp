#include "engine/known_chunks.h"

#include <array>
#include <cstring>
#include <utility>

#include "engine/memory_hints.h"
#include "engine/shared_stage.h"

namespace fastread {
namespace {

// Holds each copy back while its source is prefetched, so that many cache misses overlap.
class DelayedCopies {
 public:
  ~DelayedCopies() {
    for (const Copy& copy : queue_) run(copy);
  }

  void add(const std::byte* from, std::byte* to, size_t bytes) {
    prefetch(from, bytes);
    run(std::exchange(queue_[next_++ % queue_.size()], {from, to, bytes}));
  }

 private:
  struct Copy {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };
  static void run(const Copy& copy) {
    if (copy.bytes > 0) std::memcpy(copy.to, copy.from, copy.bytes);
  }

  std::array<Copy, 32> queue_{};
  size_t next_ = 0;
};

// The pattern repeats from the start of the chunk.
void fill_block(const Block& block, const std::string& pattern, std::byte* out) {
  block.for_each(0, [&](uint64_t source, uint64_t target) {
    std::byte* to = out + target;
    if (pattern.empty()) return static_cast<void>(std::memset(to, 0, block.bytes));
    const size_t seed = std::min<size_t>(pattern.size(), block.bytes);
    for (size_t i = 0; i < seed; ++i) to[i] = std::byte(pattern[(source + i) % pattern.size()]);
    for (size_t done = seed; done < block.bytes; done *= 2) {
      std::memcpy(to + done, to, std::min<size_t>(done, block.bytes - done));
    }
  });
}

class KnownChunks : public SharedStage {
 public:
  KnownChunks(std::shared_ptr<ArrayRequest> request, std::vector<KnownChunk>& chunks,
              uint64_t bytes)
      : SharedStage(std::move(request), chunks.size(), bytes), chunks_(std::move(chunks)) {}

 private:
  void run(size_t first, size_t end) noexcept override {
    const Planner& planner = request_->planner();
    std::byte* out = request_->out();
    DelayedCopies copies;
    for (const KnownChunk& chunk : std::span(chunks_).subspan(first, end - first)) {
      const WantedChunk& wanted = planner.chunks()[chunk.wanted];
      planner.for_each_block(wanted, [&](const Block& block) {
        if (!chunk.decoded) {
          fill_block(block, request_->dataset().part(wanted.member).fill, out);
        } else if (block.depth > 0) {
          copy_block(block, chunk.decoded.get(), out);
        } else {
          copies.add(chunk.decoded.get() + block.source, out + block.target, block.bytes);
        }
      });
    }
  }

  bool stopped() const override { return request_->stopped(); }

  void finished() noexcept override {
    chunks_.clear();  // the next stage may evict them
    request_->stage_done();
  }

  std::vector<KnownChunk> chunks_;
};

}  // namespace

void copy_known_chunks(std::shared_ptr<ArrayRequest> request, std::vector<KnownChunk> chunks) {
  const Planner& planner = request->planner();
  constexpr uint64_t kBytesCopiedPerMiss = 256;  // in the time that finding a block takes
  const uint64_t all = planner.selection().bytes() + planner.block_count() * kBytesCopiedPerMiss;
  const uint64_t bytes = all / planner.chunks().size() * chunks.size();
  std::make_shared<KnownChunks>(std::move(request), chunks, bytes)->start();
}

}  // namespace fastread
