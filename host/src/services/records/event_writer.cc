#include <opdock/events.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <random>

#include "base/errors.h"
#include "base/mutex.h"
#include "formats/events.h"
#include "formats/record_file.h"

namespace opdock {
namespace {

// TensorBoard reads the files that have "tfevents" in their names, in the order of those.
std::string NewFileName() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const int64_t micros = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  constexpr int64_t kPerSecond = 1'000'000;
  return fmt::format("events.out.tfevents.{}.{:06}.{:08x}", micros / kPerSecond,
                     micros % kPerSecond, std::random_device()());
}

std::vector<double> AsDoubles(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) {
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  }
  internal::Require(tensor.dtype() == DType::kFloat64,
                    "a histogram takes float or double, not {}; cast the values",
                    NameOf(tensor.dtype()));
  return {tensor.values<double>().begin(), tensor.values<double>().end()};
}

}  // namespace

class EventWriter::Impl {
 public:
  explicit Impl(std::filesystem::path path)
      : path_(std::move(path)), file_(path_, std::ios::binary | std::ios::app) {}

  const std::filesystem::path& path() const { return path_; }

  // After a failure the file may end in a part of a record, so all later calls fail too.
  void Append(std::string_view event) {
    const std::string record = internal::FrameRecord(event);
    const internal::MutexLock lock(mutex_);
    if (error_ == 0 && !(file_ << record << std::flush)) error_ = errno != 0 ? errno : EIO;
    if (error_ == 0) return;
    internal::Fail(Code::kFailedPrecondition, "cannot write {}: {}", path_.string(),
                   std::generic_category().message(error_));
  }

 private:
  const std::filesystem::path path_;
  internal::Mutex mutex_;
  std::ofstream file_ OPDOCK_GUARDED_BY(mutex_);
  int error_ OPDOCK_GUARDED_BY(mutex_) = file_.is_open() ? 0 : errno;
};

EventWriter::EventWriter(const std::filesystem::path& folder, std::optional<int64_t> resumes_at) {
  std::error_code ignored;  // the first write says what is wrong with the folder
  std::filesystem::create_directories(folder, ignored);
  impl_ = std::make_shared<Impl>(folder / NewFileName());
  impl_->Append(internal::VersionEvent());
  if (resumes_at) impl_->Append(internal::RestartEvent(*resumes_at));
}

const std::filesystem::path& EventWriter::path() const { return impl_->path(); }

void EventWriter::AddScalar(std::string_view tag, double value, int64_t step) {
  impl_->Append(internal::ScalarEvent(tag, value, step));
}

void EventWriter::AddHistogram(std::string_view tag, const Tensor& values, int64_t step) {
  const std::vector<double> numbers = AsDoubles(values);
  internal::Require(std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); }),
                    "histogram '{}' has NaN or an infinity at step {}; the training may have "
                    "diverged, so lower its rate or clip its gradients",
                    tag, step);
  impl_->Append(internal::HistogramEvent(tag, numbers, step));
}

void EventWriter::AddGraph(const Graph& graph) {
  impl_->Append(internal::GraphEvent(graph.Export()));
}

}  // namespace opdock
