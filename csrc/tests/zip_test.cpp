#include "batches.h"
#include "codec/libraries.h"
#include "codec_writer.h"
#include "engine/zip_request.h"

namespace fastread {
namespace {

// Each has its own size, so that one can't pass for another.
std::vector<std::byte> content_of_member(int64_t number) { return patterned_bytes(number * 40); }

// Odd members are deflated.
codec::ZipMember append_member(std::vector<std::byte>& archive, int64_t number) {
  const auto content = content_of_member(number), zlib = codec_test::gzip(content);
  const auto stored = number % 2 ? std::span(zlib).subspan(2, zlib.size() - 6) : content;
  const char header[30] = "PK\3\4";
  const uint64_t start = archive.size();
  codec_test::append(archive, std::as_bytes(std::span(header)));
  codec_test::append(archive, stored);
  const uint32_t crc = zng_crc32_z(0, content.data(), content.size());
  const auto method = number % 2 ? codec::ZipMember::kDeflated : codec::ZipMember::kStored;
  return {start, archive.size(), stored.size(), content.size(), crc, method};
}

TEST_CASE("callers read, cancel and close a zip file side by side, and each finds its damage") {
  constexpr int64_t kDamaged = 100;
  std::vector<std::byte> archive;
  std::vector<codec::ZipMember> members;
  for (int64_t number = 0; number < kRows; ++number)
    members.push_back(append_member(archive, number));
  archive[members[kDamaged].stop - 1] ^= std::byte{1};
  const TemporaryFile zip(archive);

  for (const auto backend : available_backends()) {
    const EngineOptions options{.threads = 3, .cache_bytes = 0, .forced_backend = backend};
    Engine engine(options);
    side_by_side(10, [&](std::mt19937& random) {
      const auto rows = random_rows(random, 60);
      std::vector<codec::ZipMember> wanted;
      std::vector<std::byte> expected;
      for (const int64_t row : rows) {
        wanted.push_back(members[row]);
        codec_test::append(expected, content_of_member(row));
      }
      auto own_engine = random() % 4 ? nullptr : std::make_unique<Engine>(options);
      auto file = std::make_shared<BlobSet>();
      file->add(File::for_ranges(zip.path));
      std::vector<std::byte> out(expected.size());
      const auto request = std::make_shared<ZipRequest>(file, wanted, out);
      Submission submission;
      submission.add(request, own_engine ? *own_engine : engine, std::make_shared<Counters>());
      if (!complete_or_cancel(submission, random, file, own_engine)) return;

      const auto [position, cause] = request->first_damage();
      const size_t damaged = std::ranges::find(rows, kDamaged) - rows.begin();
      CHECK((cause.empty() ? rows.size() : position) == damaged);
      CHECK((out == expected) == cause.empty());
    });
  }
}

}  // namespace
}  // namespace fastread
