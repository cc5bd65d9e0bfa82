#include "engine/file_checks.h"

#include "engine/shared_stage.h"

namespace fastread {
namespace {

constexpr uint64_t kBytesCopiedPerCheck = 8 << 10;  // in the time that one takes
// Fewer files are quicker to check than to watch.
constexpr size_t kWatchFromFiles = 16;

class FileChecks : public SharedStage {
 public:
  FileChecks(std::shared_ptr<ArrayRequest> request, std::vector<NeededFile>& files,
             std::shared_ptr<ChangeWatch> watch)
      : SharedStage(std::move(request), files.size(), files.size() * kBytesCopiedPerCheck),
        files_(std::move(files)),
        watch_(std::move(watch)) {}

 private:
  void run(size_t first, size_t end) noexcept override {
    try {
      for (const NeededFile& needed : std::span(files_).subspan(first, end - first)) {
        request_->dataset().file(needed.file).verify(needed.end, watch_.get());
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  bool stopped() const override { return failed_; }
  void finished() noexcept override {
    watch_.reset();
    request_->files_checked(std::move(error_));
  }

  const std::vector<NeededFile> files_;
  std::shared_ptr<ChangeWatch> watch_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

}  // namespace

void check_files(std::shared_ptr<ArrayRequest> request, std::vector<NeededFile> files,
                 bool copied_from_mappings) {
  const Dataset& dataset = request->dataset();
  std::shared_ptr<ChangeWatch> watch;
  if (copied_from_mappings && files.size() >= kWatchFromFiles) watch = dataset.quiet_watch();
  if (watch) {
    std::erase_if(files, [&](const NeededFile& needed) {
      return dataset.file(needed.file).vouched_for(needed.end, *watch);
    });
  }
  if (files.empty()) {
    watch.reset();  // so that closing the dataset closes it
    return request->files_checked(nullptr);
  }
  std::make_shared<FileChecks>(std::move(request), files, std::move(watch))->start();
}

}  // namespace fastread
