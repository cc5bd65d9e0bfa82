#include "engine/file_checks.h"

#include "engine/shared_stage.h"

namespace fastread {
namespace {

constexpr uint64_t kBytesCopiedPerCheck = 8 << 10;  // in the time that one takes

class FileChecks : public SharedStage {
 public:
  FileChecks(std::shared_ptr<ArrayRequest> request, std::vector<NeededFile>& files)
      : SharedStage(std::move(request), files.size(), files.size() * kBytesCopiedPerCheck),
        files_(std::move(files)) {}

 private:
  void run(size_t first, size_t end) noexcept override {
    try {
      for (const NeededFile& needed : std::span(files_).subspan(first, end - first)) {
        request_->dataset().blob(needed.file).verify(needed.end);
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  bool stopped() const override { return failed_; }
  void finished() noexcept override { request_->files_checked(std::move(error_)); }

  const std::vector<NeededFile> files_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

}  // namespace

void check_files(std::shared_ptr<ArrayRequest> request, std::vector<NeededFile> files) {
  if (files.empty()) return request->files_checked(nullptr);
  std::make_shared<FileChecks>(std::move(request), files)->start();
}

}  // namespace fastread
