// The stage of Fetch::read(): its reads in rounds of bounded size. Each round starts when the one
// before has only a read for each thread left. With a barrier between them, 64 threads decoded
// large chunks only 35 to 42 times as fast as one.
//
// Ownership: it borrows its arguments until it calls end_stage(), and must live until then.
// Threads: any; one at a time starts a round.
#pragma once

#include "engine/request.h"

namespace fastread {

class Rounds {
 public:
  Rounds(Request& request, std::span<const MergedRead> reads, std::span<const Extent> extents,
         const Fetch::Use& use, FetchOptions options)
      : request_(request), rest_(reads), extents_(extents), use_(use), options_(options) {}

  void start_next() noexcept;

 private:
  class Round;

  std::span<const MergedRead> take_round();
  // Every round but the last calls this once, and then every round calls finish().
  void start_next_on_worker() noexcept;
  void finish() noexcept;

  Request& request_;
  std::span<const MergedRead> rest_;
  const std::span<const Extent> extents_;
  const Fetch::Use& use_;
  const FetchOptions options_;
  std::atomic<size_t> unfinished_ = 1;  // the rounds under way, and one for the rest
};

}  // namespace fastread
