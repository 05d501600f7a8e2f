// Cuts the stream of records into batches, on a thread that works ahead of the caller.
//
// Every shard reads the same stream, and takes every n-th record of each round of batches. So the
// shards end together, which a job's collectives need, and a job may resume with another number.

#include <deque>
#include <thread>

#include "base/errors.h"
#include "base/mutex.h"
#include "services/records/record_stream.h"

namespace opdock {
namespace {

using internal::MutexLock;
using internal::Require;

void Validate(const RecordOptions& options) {
  Require(options.batch_size >= 1 && options.shuffle_buffer >= 1 && options.prefetch >= 1,
          "batch_size, shuffle_buffer and prefetch must be at least 1, but are {}, {} and {}",
          options.batch_size, options.shuffle_buffer, options.prefetch);
  Require(options.epochs >= 0 && options.skip >= 0,
          "epochs and skip must not be negative, but are {} and {}", options.epochs, options.skip);
  Require(options.shard >= 0 && options.shard < options.shards,
          "there is no shard {} among {} shards", options.shard, options.shards);
  Require(std::max<int64_t>(options.skip, 1) <= INT64_MAX / options.batch_size / options.shards,
          "{} batches of {} records are more than can be counted", options.skip,
          options.batch_size);
}

std::optional<Tensor> NextBatch(internal::RecordStream& stream, const RecordOptions& options) {
  std::vector<std::string> batch;
  int64_t count = 0;
  for (; count < options.batch_size * options.shards; ++count) {
    std::optional<std::string> record = stream.Next();
    if (!record) break;
    if (count % options.shards == options.shard) batch.push_back(std::move(*record));
  }
  if (count < options.shards) return std::nullopt;
  return Tensor::Strings({std::ssize(batch)}, batch);
}

}  // namespace

class RecordReader::Impl {
 public:
  Impl(std::vector<std::filesystem::path> files, const RecordOptions& options)
      : files_(std::move(files)),
        options_(options),
        thread_([this](const std::stop_token& stop) { Work(stop); }) {}

  std::optional<Tensor> Next() {
    const MutexLock lock(mutex_);
    while (ready_.empty() && !has_ended_) changed_.wait(mutex_);
    if (ready_.empty()) {
      if (failure_) throw Error(*failure_);
      return std::nullopt;
    }
    Tensor batch = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
    return batch;
  }

 private:
  void Work(const std::stop_token& stop) {
    std::optional<Error> failure;
    try {
      internal::RecordStream stream(files_, options_, stop);
      stream.Skip(options_.skip * options_.batch_size * options_.shards);
      while (std::optional<Tensor> batch = NextBatch(stream, options_)) {
        Deliver(std::move(*batch), stop);
      }
    } catch (...) {
      failure = internal::CurrentError();
    }
    const MutexLock lock(mutex_);
    failure_ = std::move(failure);
    has_ended_ = true;
    changed_.notify_all();
  }

  void Deliver(Tensor batch, const std::stop_token& stop) {
    const MutexLock lock(mutex_);
    ready_.push_back(std::move(batch));
    changed_.notify_all();
    changed_.wait(mutex_, stop, [this]() OPDOCK_REQUIRES(mutex_) {
      return std::ssize(ready_) < options_.prefetch;
    });
  }

  const std::vector<std::filesystem::path> files_;
  const RecordOptions options_;

  internal::Mutex mutex_;
  internal::ConditionVariable changed_;
  std::deque<Tensor> ready_ OPDOCK_GUARDED_BY(mutex_);
  bool has_ended_ OPDOCK_GUARDED_BY(mutex_) = false;
  std::optional<Error> failure_ OPDOCK_GUARDED_BY(mutex_);

  std::jthread thread_;  // last, so that it starts after the rest and ends before it
};

RecordReader::RecordReader(std::vector<std::filesystem::path> files, const RecordOptions& options) {
  Validate(options);
  Require(!files.empty(), "there are no TFRecord files to read; check the pattern that lists them");
  for (std::filesystem::path& file : files) {
    const internal::RecordFile opened(file);  // a wrong name shows now, and not hours later
    file = std::filesystem::absolute(file);
  }
  impl_ = std::make_unique<Impl>(std::move(files), options);
}

RecordReader::RecordReader(RecordReader&& other) noexcept = default;
RecordReader& RecordReader::operator=(RecordReader&& other) noexcept = default;
RecordReader::~RecordReader() = default;

std::optional<Tensor> RecordReader::Next() { return impl_->Next(); }

}  // namespace opdock
