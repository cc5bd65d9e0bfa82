// Whole batches from a web server, through the system's libcurl.
#include "batches.h"
#include "engine/files_request.h"
#include "engine/metadata_requests.h"
#include "store/http/curl.h"
#include "store/http/http_blob.h"
#include "web_server.h"

namespace fastread {
namespace {

// As store/callbacks.py does, until the core lets go of the callback. It signs only for "data".
void sign_until_released(const std::string& url) {
  while (true) {
    const Calls calls = take_calls();
    if (!calls.released.empty()) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // so that requests wait together
    for (const Call& call : calls.waiting) {
      Call::Answer fields{url};
      call.name == "data" ? call.answer(fields) : call.fail(EACCES, "no credentials");
    }
  }
}

TEST_CASE("callers read, cancel, evict and close side by side, from a server that misbehaves" *
          doctest::test_suite("http")) {
  try {
    load_curl("libcurl.so.4");
  } catch (const std::runtime_error& error) {
    MESSAGE("skipped for want of libcurl: ", std::string(error.what()));
    return;
  }
  const TemporaryFile data(kRows * kRowBytes);
  const WebServer server(data.bytes);
  const std::string folder = data.path + "-cache";
  std::thread signing(sign_until_released, server.url("/data"));
  auto signer = std::make_shared<const Callback>(nullptr);
  const HttpSettings settings{"", "", "", "", 30, 0.001, 60};
  const auto counters = std::make_shared<Counters>();

  const auto random_blob = [&](std::mt19937& random, std::optional<uint64_t> size) {
    const std::vector<std::string> addresses[] = {
        {}, {server.url("/data")}, {server.url("/moved")}, {server.url("/expired")}};
    const RemoteObject object{"data", size, std::to_string(random() % 3), size ? "1" : "", folder};
    return std::make_shared<HttpBlob>(object, Validators{}, addresses[random() % 4], signer,
                                      settings);
  };

  // No disk cache, one that holds two of the three objects, and one that holds all.
  for (const uint64_t disk_cache_bytes : {0, 5 << 20, 1 << 30}) {
    const EngineOptions options{3, 10 * kChunkBytes, std::nullopt, disk_cache_bytes};
    Engine engine(options);
    std::mt19937 seeded;
    const auto shared = random_blob(seeded, data.bytes.size());
    side_by_side(12, [&](std::mt19937& random) {
      auto own_engine = random() % 4 ? nullptr : std::make_unique<Engine>(options);
      const bool filtered = random() % 2;
      auto dataset =
          dataset_over(random() % 2 ? shared : random_blob(random, shared->size()), filtered);
      Batch batch(own_engine ? *own_engine : engine, dataset, random_rows(random, 20));
      const auto probe = std::make_shared<ProbeRequest>(random_blob(random, {}), 100);
      batch.submission.add(probe, engine, counters);
      std::vector<std::shared_ptr<const Blob>> whole;
      if (random() % 4 == 0) whole.push_back(random_blob(random, {}));
      const auto files = std::make_shared<FilesRequest>(whole);
      batch.submission.add(files, engine, counters);
      if (!complete_or_cancel(batch.submission, random, dataset, own_engine)) return;

      std::vector<std::byte> contents(whole.size() * data.bytes.size());
      files->write_bytes(contents);
      CHECK(batch.holds(data));
      CHECK(std::ranges::equal(std::as_bytes(std::span(probe->bytes())),
                               std::span(data.bytes).first(100)));
      CHECK((whole.empty() || contents == data.bytes));
      counters->add_reads(BackendKind::kDiskCache,
                          batch.counters->reads_by(BackendKind::kDiskCache), 0);
    });
  }
  CHECK(counters->traffic.retries > 0);
  CHECK(counters->reads_by(BackendKind::kDiskCache) > 0);

  // One error goes to many requests.
  const RemoteObject secret{"secret", data.bytes.size(), "", "", folder};
  auto denied =
      dataset_over(std::make_shared<HttpBlob>(secret, Validators{}, std::vector<std::string>(),
                                              signer, settings),
                   false);
  Engine engine({.threads = 3, .cache_bytes = 0, .forced_backend = {}});
  side_by_side(10, [&](std::mt19937& random) {
    Batch batch(engine, denied, random_rows(random, 5));
    CHECK_THROWS_WITH(complete(batch.submission), "no credentials");
  });

  denied.reset();
  signer.reset();
  signing.join();  // so no blob has been leaked
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace fastread
