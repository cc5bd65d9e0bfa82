#include "store/http/client.h"

#include <climits>
#include <cmath>
#include <utility>

#include "store/descriptors.h"
#include "store/process.h"

namespace fastread {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxConnections = 512;
constexpr size_t kMaxAttemptsAtOnce = 3;
constexpr int kMaxRedirects = 20;
// A server that has never answered is more likely misspelt than down.
constexpr int kTriesOfUnknownServer = 3;
constexpr int kMaxStalls = 4;
constexpr double kMaxBackoffFactor = 64;
constexpr Seconds kLongestRetryAfter = 60s;
// How often jobs are checked for being slow, due or cancelled; those that only wait, less often.
constexpr auto kReviewInterval = 2ms, kSweepInterval = 50ms;

}  // namespace

ByteRange HttpClient::Job::rest() const {
  const ByteRange asked = request.range;
  if (bytes.empty()) return asked;
  return {asked.offset + bytes.size(),
          std::min(asked.bytes, blob->size() - asked.offset) - bytes.size()};
}

void HttpClient::Job::check_cancelled() const {
  if (request.cancelled()) throw ReadError(ECANCELED, blob->name());
}

// Files may take half of the descriptors, and connections half of the rest.
HttpClient::HttpClient()
    : most_active_(std::clamp<size_t>(DescriptorSlot::capacity() / 2, 1, kMaxConnections)),
      loop_(most_active_) {}

void HttpClient::submit(std::shared_ptr<const HttpBlob> blob, Get request) {
  HttpClient& client = of_this_process<HttpClient>();
  client.update_inbox([&] {
    if (!client.started_) start_thread("fastread-http", [&client] { client.serve(); });
    client.started_ = true;
    client.submitted_.push_back({std::move(blob), std::move(request)});
  });
}

template <class Change>
void HttpClient::update_inbox(Change change) {
  std::unique_lock lock(mutex_);
  change();
  if (std::exchange(woken_, true)) return;
  lock.unlock();
  loop_.wake();
}

void HttpClient::serve() {
  Clock::time_point next_review, next_sweep;
  while (true) {
    loop_.wait(job_count_ ? next_review : Clock::time_point::max());
    std::lock_guard lock(transfers_mutex());
    loop_.advance();
    while (const auto ended = loop_.next_ended()) {
      Attempt& attempt = *static_cast<Attempt*>(ended->owner);
      Job& job = *static_cast<Job*>(attempt.owner());
      guard(job, [&] { conclude(job, attempt, attempt.judge(ended->code)); });
    }
    const auto now = Clock::now();
    if (now >= next_review) {
      next_review = now + kReviewInterval;
      guard_each(active_, [&](Job& job) { review(job, now); });
    }
    if (now >= next_sweep) {
      next_sweep = now + kSweepInterval;
      for (auto& [origin, server] : servers_) guard_each(server.queued, &Job::check_cancelled);
      for (auto& [blob, jobs] : awaiting_signature_) guard_each(jobs, &Job::check_cancelled);
      std::erase_if(awaiting_signature_, [](const auto& entry) { return entry.second.empty(); });
    }
    take_inbox();
    admit();
  }
}

template <class Step>
void HttpClient::guard(Job& job, Step step) {
  std::exception_ptr error;
  try {
    return step();
  } catch (...) {
    error = std::current_exception();
  }
  end(job, std::move(error));
}

template <class Step>
void HttpClient::guard_each(Jobs& jobs, Step step) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    Job& job = *next++;
    guard(job, [&] { std::invoke(step, job); });
  }
}

void HttpClient::take_inbox() {
  std::unique_lock lock(mutex_);
  Jobs submitted = std::exchange(submitted_, {});
  const auto signatures = std::exchange(signatures_, {});
  woken_ = false;
  lock.unlock();

  job_count_ += submitted.size();
  while (!submitted.empty()) {
    Job& job = submitted.front();
    job.list = &submitted, job.place = submitted.begin();
    guard(job, [&] { route(job, /*to_front=*/false); });
  }
  for (const Signature& signature : signatures) use_signature(signature);
}

void HttpClient::route(Job& job, bool to_front) {
  job.address = job.blob->address();
  if (!job.address) return ask_for_signature(job);
  auto known = servers_.find(job.address->origin);
  if (known == servers_.end()) {
    known = servers_.emplace(job.address->origin, Server{CongestionWindow(most_active_)}).first;
  }
  move(job, known->second.queued, to_front);
  job.server = &known->second;
}

// One job of each server in turn, so that a server with many holds up no other.
void HttpClient::admit() {
  for (bool admitted = true; std::exchange(admitted, false);) {
    for (auto& [origin, server] : servers_) {
      if (active_.size() >= most_active_) return;
      if (server.queued.empty() || server.active >= server.window.size()) continue;
      Job& job = server.queued.front();
      move(job, active_);
      ++server.active;
      guard(job, [&] { send(job); });
      admitted = true;
    }
  }
}

void HttpClient::send(Job& job) {
  job.check_cancelled();
  if (job.attempts.empty()) {
    // While it waited, another job may have found a newer address.
    if (job.address != job.blob->address()) return route(job);
    job.request.traffic->retries += std::exchange(job.is_retry, false);
  }
  job.attempts.emplace_back(loop_, *job.blob, *job.address, job.rest(), *job.request.traffic, &job);
}

void HttpClient::review(Job& job, Clock::time_point now) {
  job.check_cancelled();
  if (job.attempts.empty()) {
    if (now >= job.resume_at) send(job);
    return;
  }
  Attempt& oldest = job.attempts.front();
  const Seconds allowed(std::ldexp(job.blob->settings().first_stall_seconds, job.stalls));
  if (now - oldest.last_progress() > allowed) {
    job.stalls += job.attempts.size() == 1;
    const ReadError error(ETIMEDOUT, "the server stopped sending", job.blob->name());
    return conclude(job, oldest, {Outcome::kTransient, error});
  }
  if (job.attempts.size() < kMaxAttemptsAtOnce &&
      job.server->hedging.grants(job.rest().bytes, now - job.attempts.back().sent())) {
    ++job.request.traffic->hedges;
    send(job);
  }
}

void HttpClient::conclude(Job& job, Attempt& attempt, Outcome outcome) {
  Server& server = *job.server;
  const auto now = Clock::now(), sent = attempt.sent();
  job.attempts.remove_if([&](const Attempt& each) { return &each == &attempt; });
  switch (outcome.kind) {
    case Outcome::kBytes:
      server.has_answered = true;
      server.window.note_success(now);
      server.hedging.note_success(job.rest().bytes, now - sent);
      return accept(job, std::move(outcome.text));
    case Outcome::kRedirect:
      if (++job.redirects > kMaxRedirects) {
        throw ReadError(ELOOP, "the server redirects without end", job.blob->name());
      }
      job.blob->move(job.address, Address::redirected(job.address, outcome.text, job.blob->name()));
      return route(job);
    case Outcome::kRefused:
    case Outcome::kRejected:
      return renew_address(job, outcome);
    case Outcome::kThrottled:
      server.window.note_throttled(sent, now, server.active);
      [[fallthrough]];
    case Outcome::kTransient:
    case Outcome::kUnreachable:
      if (job.attempts.empty()) back_off(job, outcome);
      return;
  }
}

void HttpClient::accept(Job& job, std::string bytes) {
  job.attempts.clear();
  job.bytes = job.bytes.empty() ? std::move(bytes) : std::move(job.bytes) + bytes;
  job.bytes.empty() || job.rest().bytes == 0 ? end(job, nullptr) : send(job);
}

// A redirect's target and a signature both expire. A job renews each once, and then believes it.
void HttpClient::renew_address(Job& job, const Outcome& outcome) {
  job.is_retry = true;
  if (job.address->first) {
    job.blob->move(job.address, job.address->first);
    if (!std::exchange(job.started_again, true)) return route(job);
    job.address = job.address->first;
  }
  if (outcome.kind != Outcome::kRefused || !job.blob->signer() ||
      std::exchange(job.signed_again, true)) {
    throw *outcome.error;
  }
  job.blob->address() == job.address ? ask_for_signature(job) : route(job);
}

void HttpClient::ask_for_signature(Job& job) {
  Jobs& waiting = awaiting_signature_[job.blob.get()];
  move(job, waiting);
  if (waiting.size() > 1) return;
  const auto done = [this, blob = job.blob, old = job.address](Call::Answer fields,
                                                               std::exception_ptr error) {
    update_inbox([&] { signatures_.push_back({blob, old, std::move(fields), error}); });
  };
  queue_call({.callback = job.blob->signer(), .name = job.blob->name(), .done = done});
}

void HttpClient::use_signature(const Signature& signature) {
  const HttpBlob& blob = *signature.blob;
  std::exception_ptr error = signature.error;
  try {
    if (!error) blob.move(signature.replaces, Address::of(signature.fields, blob.name()));
  } catch (...) {
    error = std::current_exception();
  }
  Jobs& waiting = awaiting_signature_[&blob];
  while (!waiting.empty()) {
    Job& job = waiting.back();
    error ? end(job, error) : guard(job, [&] { route(job); });
  }
}

// The job keeps its place in the window meanwhile, or the next would be sent in its stead.
void HttpClient::back_off(Job& job, const Outcome& outcome) {
  const HttpSettings& settings = job.blob->settings();
  if (job.address->first) job.blob->move(job.address, job.address->first);
  const bool unknown = outcome.kind == Outcome::kUnreachable && !job.server->has_answered;
  if (++job.failures >= std::min(settings.tries, unknown ? kTriesOfUnknownServer : INT_MAX) ||
      job.stalls >= kMaxStalls) {
    const std::string tries = "; gave up after " + std::to_string(job.failures) + " tries";
    throw ReadError(outcome.error->code, outcome.error->what() + tries, job.blob->name());
  }
  const double factor = std::min(std::ldexp(1, job.failures - 1), kMaxBackoffFactor);
  const double share = std::uniform_real_distribution(0.5, 1.0)(jitter_);
  const Seconds delay = Seconds(settings.first_backoff_seconds * factor * share) +
                        std::clamp(outcome.retry_after, Seconds(0), kLongestRetryAfter);
  job.resume_at = Clock::now() + std::chrono::duration_cast<Clock::duration>(delay);
  job.is_retry = true;
  job.signed_again = job.started_again = false;  // they may expire again meanwhile
  job.redirects = 0;
}

void HttpClient::move(Job& job, Jobs& to, bool to_front) {
  job.attempts.clear();
  if (job.list == &active_) --job.server->active;
  to.splice(to_front ? to.begin() : to.end(), *job.list, job.place);
  job.list = &to;
}

void HttpClient::end(Job& job, std::exception_ptr error) {
  Jobs leaving;
  move(job, leaving);
  job.request.done(std::move(job.bytes), std::move(error));
  --job_count_;
}

}  // namespace fastread
