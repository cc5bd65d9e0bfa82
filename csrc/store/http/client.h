// Sees each GET through: queues it for its server, follows redirects, has it signed again, retries
// it, and sends it twice if it is slow.
//
// Ownership: there is one for the process, so that all engines share its connections and what it
// knows of each server. It lasts as long as the process; a forked child starts its own.
// Threads: submit() may be called from any. All else runs on the client's own.
#pragma once

#include <list>
#include <mutex>
#include <random>

#include "store/http/attempt.h"
#include "store/http/pacing.h"

namespace fastread {

class HttpClient {
 public:
  // As RemoteBlob::get().
  static void submit(std::shared_ptr<const HttpBlob> blob, Get request);

  HttpClient();

 private:
  struct Job;
  // A job is spliced from one of these to the next, so it has one owner and never moves.
  using Jobs = std::list<Job>;

  struct Server {
    CongestionWindow window;
    Hedging hedging = {};
    Jobs queued = {};
    size_t active = 0;
    bool has_answered = false;
  };

  struct Job {
    // What is still to come.
    ByteRange rest() const;
    void check_cancelled() const;

    std::shared_ptr<const HttpBlob> blob;
    Get request;
    std::string bytes = {};  // so far: a server may send less than it was asked for

    Jobs* list = nullptr;
    Jobs::iterator place = {};
    std::shared_ptr<const Address> address = {};
    Server* server = nullptr;
    std::list<Attempt> attempts = {};  // none while it backs off
    Clock::time_point resume_at = {};

    int failures = 0, stalls = 0, redirects = 0;
    bool is_retry = false, signed_again = false, started_again = false;
  };

  struct Signature {
    std::shared_ptr<const HttpBlob> blob;
    std::shared_ptr<const Address> replaces;
    Call::Answer fields;
    std::exception_ptr error;
  };

  template <class Change>
  void update_inbox(Change change);
  [[noreturn]] void serve();
  void take_inbox();
  void admit();

  // Calls `step`, and ends the job if that throws. Each step leaves the job in a list, or ends it.
  template <class Step>
  void guard(Job& job, Step step);
  template <class Step>
  void guard_each(Jobs& jobs, Step step);
  // Queues it for its server: ahead of the others, unless it is new.
  void route(Job& job, bool to_front = true);
  void ask_for_signature(Job& job);
  void use_signature(const Signature& signature);
  void send(Job& job);
  void review(Job& job, Clock::time_point now);
  void conclude(Job& job, Attempt& attempt, Outcome outcome);
  void accept(Job& job, std::string bytes);
  void renew_address(Job& job, const Outcome& outcome);
  void back_off(Job& job, const Outcome& outcome);
  void move(Job& job, Jobs& to, bool to_front = false);
  void end(Job& job, std::exception_ptr error);

  const size_t most_active_;
  EventLoop loop_;
  std::unordered_map<std::string, Server> servers_;  // by origin
  Jobs active_;  // sent or backing off; each holds a place in its server's window
  std::unordered_map<const HttpBlob*, Jobs> awaiting_signature_;
  size_t job_count_ = 0;
  std::minstd_rand jitter_{std::random_device()()};

  std::mutex mutex_;  // guards the four below
  Jobs submitted_;
  std::vector<Signature> signatures_;
  bool woken_ = false;
  bool started_ = false;
};

}  // namespace fastread
