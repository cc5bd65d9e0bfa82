#include "engine/array_request.h"

#include <stdexcept>

#include "engine/mapped_copy.h"
#include "engine/memory_hints.h"
#include "engine/routing.h"

namespace fastread {
namespace {

constexpr size_t kMaxBoxesOnCaller = 1 << 16;
constexpr uint64_t kMaxBytesOnCaller = 16 << 20;
constexpr uint64_t kBytesCopiedPerBlock = 256;  // in the time that finding one in a chunk takes

Selection everything(const Stack& stack) {
  const int64_t first[] = {0}, length[] = {stack.rows()};
  return Selection::rows(stack, first, length);
}

double decoded_bytes(const Dataset& dataset) {
  double bytes = 0;
  for (size_t member = 0; member < dataset.stack().size(); ++member) {
    const ChunkIndex& index = *dataset.array(member).index;
    if (index.layout().filtered()) {
      bytes += 1.0 * index.written_chunks() * index.layout().grid().chunk_bytes();
    }
  }
  return bytes;
}

}  // namespace

ArrayRequest::ArrayRequest(const std::shared_ptr<const Dataset>& dataset, Selection selection,
                           std::span<std::byte> out)
    : Request({dataset, &dataset->blobs()}),
      dataset_(*dataset),
      planner_(dataset_.stack(), std::move(selection)),
      out_(out.data()) {
  if (planner_.selection().bytes() != out.size()) {
    throw std::invalid_argument("the output does not have the selection's size");
  }
}

ArrayRequest::ArrayRequest(const std::shared_ptr<const Dataset>& dataset)
    : Request({dataset, &dataset->blobs()}),
      dataset_(*dataset),
      planner_(dataset_.stack(), everything(dataset_.stack())) {}

bool ArrayRequest::is_quick() const {
  const Selection& selection = planner_.selection();
  return !dataset_.has_lazy_blobs() && selection.count() <= kMaxBoxesOnCaller &&
         selection.bytes() <= kMaxBytesOnCaller;
}

Task ArrayRequest::read() {
  const Selection& selection = planner_.selection();
  counters().bytes_requested += selection.bytes();
  if (out_ && !planner_.done() && planner_.rows_are_runs() &&
      rows_look_mapped(runtime(), dataset_.blobs(), planner_)) {
    fetch().expect(selection.count(), planner_.run_of_row(0).blob);
    MappedCopy mapped(*this, out_, selection.bytes());
    co_await share(selection.count(), selection.bytes(),
                   [&](size_t first, size_t end) { mapped.copy_rows(planner_, first, end); });
    if (mapped.conclude(selection.count())) co_return;
    dataset_.blobs().residency().note_absent();  // so the next stage probes closely
  }
  while (!planner_.done() && !stopped()) co_await fetch().copy(planner_.next_wave(), out_);
  if (planner_.chunks().empty() || stopped()) co_return;
  co_await read_chunks();
  if (dataset_.has_lazy_blobs()) co_await verify_indexes();
}

Task ArrayRequest::read_chunks() {
  ShardLookup shards(*this);
  Needs needs = find_chunks(shards);
  const auto found = [&](uint32_t wanted, ChunkLocation location) {
    note(needs, wanted, location);
  };
  if (!shards.empty()) co_await shards.locate(found);
  met_absent_ = shards.met_absent();
  if (out_ && !needs.nothing.empty()) {
    const uint64_t all =
        planner_.selection().bytes() + planner_.block_count() * kBytesCopiedPerBlock;
    co_await share(needs.nothing.size(), all / planner_.chunks().size() * needs.nothing.size(),
                   [&](size_t first, size_t end) { place_known(needs, first, end); });
  }
  needs.nothing.clear();  // decoding may evict them
  if (!needs.unfiltered.empty()) co_await copy_unfiltered(needs.unfiltered);
  if (needs.decoding.empty()) co_return;

  const bool decodes = out_ || decoded_bytes(dataset_) <= runtime().cache.budget();
  // A whole blob is closed after its read, and so can't be verified later.
  const bool verifies_first = runtime().cache.budget() > 0 || needs.has_whole_blobs;
  const FetchOptions options{.verify_first = decodes && verifies_first,
                             .trivial_use = !decodes,
                             .preloading = !out_,
                             .unused = !decodes};
  const auto use = [&](const Fetched& stored) {
    if (decodes) decode(stored, needs.skipped[stored.extent.tag]);
  };
  co_await fetch().read(std::move(needs.decoding), use, options);
}

void ArrayRequest::note(Needs& needs, uint32_t wanted, ChunkLocation location) const {
  location.extent.tag = wanted;
  needs.skipped[wanted] = location.skipped;
  if (location.state == ChunkLocation::kUnwritten) {
    needs.nothing.emplace_back(wanted, nullptr);
  } else if (index_of(planner_.chunks()[wanted]).layout().filtered()) {
    needs.decoding.push_back(location.extent);
    needs.has_whole_blobs = needs.has_whole_blobs || location.extent.kind != Extent::kRange;
  } else {
    needs.unfiltered.push_back(location.extent);
  }
}

ArrayRequest::Needs ArrayRequest::find_chunks(ShardLookup& shards) {
  const auto wanted = planner_.chunks();
  std::vector<ChunkCache::Key> keys(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    keys[i] = {dataset_.array(wanted[i].member).id, wanted[i].number};
  }
  std::vector<ChunkCache::Chunk> cached(wanted.size());
  runtime().cache.find(keys, cached);
  const size_t misses = std::ranges::count(cached, nullptr);
  counters().cache_hits += wanted.size() - misses;

  Needs needs;
  needs.nothing.reserve(wanted.size() - misses);
  needs.decoding.reserve(misses);
  needs.skipped.resize(wanted.size());
  for (uint32_t i = 0; i < wanted.size(); ++i) {
    const ChunkIndex& index = index_of(wanted[i]);
    const auto location =
        index.find(wanted[i].number, dataset_.stack()[wanted[i].member].blob, fetch());
    if (cached[i]) {
      needs.nothing.emplace_back(i, std::move(cached[i]));
      if (location.extent.bytes > 0) fetch().depend_on(location.extent);
    } else if (location.state == ChunkLocation::kInShard) {
      shards.add(index, wanted[i].number, i);
    } else {
      note(needs, i, location);
    }
  }
  return needs;
}

Task ArrayRequest::copy_unfiltered(const std::vector<Extent>& chunks) {
  for (const Extent& chunk : chunks) {
    const bool is_full =
        planner_.plan_stored(planner_.chunks()[chunk.tag], chunk.blob, chunk.offset);
    if (is_full || &chunk == &chunks.back()) co_await fetch().copy(planner_.take_runs(), out_);
  }
}

Task ArrayRequest::verify_indexes() {
  std::vector<bool> seen(dataset_.stack().size());
  std::vector<const ChunkIndex*> due;
  bool may_block = false;
  for (const WantedChunk& wanted : planner_.chunks()) {
    if (seen[wanted.member]) continue;
    seen[wanted.member] = true;
    const auto check = index_of(wanted).check_after(met_absent_);
    if (check != ChunkIndex::Check::kNone) due.push_back(&index_of(wanted));
    may_block = may_block || check == ChunkIndex::Check::kBlocking;
  }
  const auto verify = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) due[i]->verify();
  };
  co_await share_calls(due.size(), may_block, std::ref(verify));
}

void ArrayRequest::place_known(const Needs& needs, size_t first, size_t end) const {
  DelayedCopies copies;
  for (const auto& known : std::span(needs.nothing).subspan(first, end - first)) {
    const WantedChunk& wanted = planner_.chunks()[known.first];
    const std::byte* decoded = known.second.get();
    planner_.for_each_block(wanted, [&](const Block& block) {
      if (!decoded) {
        dataset_.array(wanted.member).decoder.fill(block, out_);
      } else if (block.depth > 0) {
        copy_block(block, decoded, out_);
      } else {
        copies.add(decoded + block.source, out_ + block.target, block.bytes);
      }
    });
  }
}

void ArrayRequest::decode(const Fetched& stored, uint32_t skipped) {
  const WantedChunk& wanted = planner_.chunks()[stored.extent.tag];
  const StoredArray& array = dataset_.array(wanted.member);
  const auto place = [&](auto put) {
    if (out_) planner_.for_each_block(wanted, put);
  };
  if (!stored.buffer) {
    met_absent_ = true;
    array.index->check_absent(wanted.number);
    return place([&](const Block& block) { array.decoder.fill(block, out_); });
  }

  // A batch ahead of this one may have decoded the chunk since this one was planned.
  ChunkCache& cache = runtime().cache;
  const ChunkCache::Key key{array.id, wanted.number};
  ChunkCache::Chunk decoded = cache.find(key);
  const bool fits = batch().caches && array.decoder.chunk_bytes() <= cache.budget();
  if (decoded) {
    ++counters().cache_hits;
  } else if (fits || out_) {
    ++counters().cache_misses;
    const int64_t started = now_ns();
    try {
      if (fits) {
        decoded = array.decoder.decode(stored.bytes, skipped);
      } else {
        array.decoder.decode_and_place(stored.bytes, skipped, planner_, wanted, out_);
      }
    } catch (const DecodeError& cause) {
      ReadError error(cause.what(), fetch().blobs().blob(stored.extent.blob).name(),
                      stored.extent.offset);
      error.dataset = array.name;
      throw error;
    }
    counters().decode_ns += now_ns() - started;
    ++counters().chunks_decoded;
    if (fits) cache.insert(key, decoded, array.decoder.chunk_bytes());
  }
  if (decoded) place([&](const Block& block) { copy_block(block, decoded.get(), out_); });
}

}  // namespace fastread
