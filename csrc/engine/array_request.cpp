#include "engine/array_request.h"

#include <stdexcept>

#include "engine/file_checks.h"
#include "engine/known_chunks.h"
#include "engine/mapped_copy.h"
#include "engine/routing.h"
#include "engine/transfers.h"

namespace fastread {
namespace {

// The caller plans a batch itself only if that is quick, since it can't see Ctrl-C meanwhile.
constexpr size_t kMaxBoxesOnCaller = 1 << 16;
constexpr uint64_t kMaxBytesOnCaller = 16 << 20;
// Stored bytes that may wait to be decoded.
constexpr uint64_t kRoundBytes = 24 << 20;

Selection filling(std::span<std::byte> out, Selection selection) {
  if (selection.bytes() != out.size()) {
    throw std::invalid_argument("the output does not have the selection's size");
  }
  return selection;
}

}  // namespace

std::shared_ptr<Request> ArrayRequest::rows(Engine& engine, std::shared_ptr<Counters> counters,
                                            const std::shared_ptr<const Dataset>& dataset,
                                            std::span<const int64_t> starts,
                                            std::span<const int64_t> lengths,
                                            std::span<std::byte> out) {
  return std::make_shared<ArrayRequest>(
      engine, std::move(counters), dataset,
      filling(out, Selection::rows(dataset->stack(), starts, lengths)), out.data());
}

std::shared_ptr<Request> ArrayRequest::boxes(Engine& engine, std::shared_ptr<Counters> counters,
                                             const std::shared_ptr<const Dataset>& dataset,
                                             std::span<const int64_t> corners,
                                             std::span<const int64_t> extent,
                                             std::span<const int64_t> step,
                                             std::span<std::byte> out) {
  return std::make_shared<ArrayRequest>(
      engine, std::move(counters), dataset,
      filling(out, Selection::boxes(dataset->stack(), corners, extent, step)), out.data());
}

std::shared_ptr<Request> ArrayRequest::preload(Engine& engine, std::shared_ptr<Counters> counters,
                                               std::shared_ptr<const Dataset> dataset) {
  const Stack& stack = dataset->stack();
  const int64_t first[] = {0}, length[] = {stack.rows()};
  auto request = std::make_shared<ArrayRequest>(engine, std::move(counters), dataset,
                                                Selection::rows(stack, first, length), nullptr);
  double decoded_bytes = 0;
  for (size_t member = 0; member < stack.size(); ++member) {
    const Layout& layout = *stack[member].layout;
    if (layout.filtered())
      decoded_bytes += 1.0 * layout.chunks().size() * layout.grid().chunk_bytes();
  }
  request->decodes_ = decoded_bytes <= request->runtime().cache.budget();
  return request;
}

ArrayRequest::ArrayRequest(Engine& engine, std::shared_ptr<Counters> counters,
                           std::shared_ptr<const Dataset> dataset, Selection selection,
                           std::byte* out)
    : Request(engine, std::move(counters)),
      dataset_(std::move(dataset)),
      watched_(dataset_),
      planner_(dataset_->stack(), std::move(selection)),
      out_(out),
      needed_end_(dataset_->blob_count()) {}

Outstanding ArrayRequest::outstanding() const {
  const auto dataset = watched_.lock();
  return dataset ? Outstanding{reads_left_, dataset->blob(last_file_).name()} : Outstanding{};
}

void ArrayRequest::start(bool caller_helps) {
  const Selection& selection = planner_.selection();
  counters().bytes_requested += selection.bytes();
  if (caller_helps && !dataset_->profile().may_block && selection.count() <= kMaxBoxesOnCaller &&
      selection.bytes() <= kMaxBytesOnCaller) {
    return advance();
  }
  runtime().workers.post(this, 1, [request = self()] { request->advance(); });
}

void ArrayRequest::stage_done() noexcept {
  reads_left_ = 0;
  if (!has_more()) return conclude();
  try {  // not on this thread, which may be the one that keeps the ring full
    runtime().workers.post(this, 1, [request = self()] { request->advance(); });
  } catch (...) {
    fail(std::current_exception());
    conclude();
  }
}

void ArrayRequest::rows_copied() noexcept {
  planner_.skip_all();
  stage_done();
}

void ArrayRequest::mapped_copy_abandoned(std::vector<Run> runs) noexcept {
  try {
    read_runs(std::move(runs), Runtime::Place::kLocalDevice);
  } catch (...) {
    fail(std::current_exception());
    conclude();
  }
}

std::shared_ptr<ArrayRequest> ArrayRequest::self() {
  return std::static_pointer_cast<ArrayRequest>(shared_from_this());
}

bool ArrayRequest::has_more() const {
  return !stopped() && (!planner_.done() || (!looked_in_cache_ && !planner_.chunks().empty()) ||
                        next_chunk_read_ < chunk_reads_.size());
}

void ArrayRequest::advance() noexcept {
  try {
    while (has_more()) {
      if (!tried_rows_        ? start_rows()
          : !planner_.done()  ? start_wave()
          : !looked_in_cache_ ? start_known_chunks()
                              : start_round()) {
        return;
      }
    }
  } catch (...) {
    fail(std::current_exception());
  }
  conclude();
}

bool ArrayRequest::start_rows() {
  tried_rows_ = true;
  if (!out_ || !planner_.rows_are_runs() || !rows_look_mapped(runtime(), *dataset_, planner_)) {
    return false;
  }
  expect_reads(planner_.selection().count());
  copy_rows_from_mapping(self());
  return true;
}

bool ArrayRequest::start_wave() {
  std::vector<Run> runs = planner_.next_wave();
  if (runs.empty()) return false;
  uint64_t bytes = 0;
  for (const Run& run : runs) {
    note_needed(run.file, run.offset, run.end());
    bytes += run.end() - run.offset;
  }
  expect_reads(runs.size());
  note_read_begun(runs[0].file);

  const Route route = route_runs(runtime(), *dataset_, runs, bytes, /*preloading=*/!out_);
  if (route.copy_from_mapping) {
    copy_from_mapping(self(), std::move(runs), bytes);
  } else {
    read_runs(std::move(runs), route.place);
  }
  return true;
}

void ArrayRequest::read_runs(std::vector<Run> runs, Runtime::Place place) {
  const Profile& profile = dataset_->profile();
  auto reads = coalesce(std::span(runs), {profile.gap_bytes, profile.read_bytes});
  transfer_runs(self(), runtime().backend_for(place), std::move(runs), std::move(reads));
}

bool ArrayRequest::start_known_chunks() {
  looked_in_cache_ = true;
  const auto wanted = planner_.chunks();
  std::vector<ChunkCache::Key> keys(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    keys[i] = {dataset_->part(wanted[i].member).id, wanted[i].number};
  }
  std::vector<ChunkCache::Chunk> cached(wanted.size());
  runtime().cache.find(keys, cached);

  std::vector<KnownChunk> known;
  missing_.reserve(std::ranges::count(cached, nullptr));
  uint64_t hits = 0, missing_bytes = 0;
  for (uint32_t i = 0; i < wanted.size(); ++i) {
    const Stack::Member& member = dataset_->stack()[wanted[i].member];
    const uint32_t file = member.file;
    const StoredChunk* stored = member.layout->find(wanted[i].number);
    if (stored) note_needed(file, stored->offset, stored->offset + stored->size);
    if (stored && !cached[i]) {
      missing_.push_back({stored->offset, stored->size, stored->skipped, file, i});
      missing_bytes += stored->size;
    } else {
      hits += stored != nullptr;
      known.push_back({i, std::move(cached[i])});
    }
  }
  counters().cache_hits += hits;

  // One thread decodes all of a read, so leave enough reads to keep every thread busy.
  const uint64_t fair_share = missing_bytes / (4 * runtime().workers.size());
  const Profile& profile = dataset_->profile();
  chunk_reads_ =
      coalesce(std::span(missing_),
               {profile.gap_bytes, std::clamp<uint64_t>(fair_share, 16 << 10, profile.read_bytes)});

  if (known.empty() || !out_) return false;
  copy_known_chunks(self(), std::move(known));
  return true;
}

bool ArrayRequest::start_round() {
  const size_t first = next_chunk_read_;
  for (uint64_t bytes = 0;
       next_chunk_read_ < chunk_reads_.size() &&
       (bytes < kRoundBytes || next_chunk_read_ - first < runtime().workers.size());) {
    bytes += chunk_reads_[next_chunk_read_++].bytes;
  }
  const auto reads = std::span(chunk_reads_).subspan(first, next_chunk_read_ - first);
  const Runtime::Place place = place_of(runtime(), *dataset_, reads, /*preloading=*/!out_);
  transfer_chunks(self(), runtime().backend_for(place), missing_, {reads.begin(), reads.end()});
  return true;
}

void ArrayRequest::conclude() noexcept {
  try {
    std::vector<NeededFile> files;
    // Also after an error: that the file was rewritten explains it better than a bad stream does.
    for (uint32_t file = 0; file < needed_end_.size() && (failed() || !stopped()); ++file) {
      if (needed_end_[file] > 0) files.push_back({file, needed_end_[file]});
    }
    check_files(self(), std::move(files));
  } catch (...) {
    files_checked(std::current_exception());
  }
}

void ArrayRequest::files_checked(std::exception_ptr error) noexcept {
  if (!error) error = take_error();
  try {
    if (error) std::rethrow_exception(error);
  } catch (ReadError& failure) {
    if (failure.dataset.empty()) failure.dataset = dataset_->name_for(failure);
    error = std::make_exception_ptr(failure);
  } catch (...) {
    // Other errors are about no file.
  }
  dataset_.reset();  // so that a close() straight after the batch really closes the files
  finish(std::move(error));
}

}  // namespace fastread
