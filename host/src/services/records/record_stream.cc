#include "services/records/record_stream.h"

#include <numeric>

#include "base/errors.h"

namespace opdock::internal {

RecordStream::RecordStream(std::vector<std::filesystem::path> files, const RecordOptions& options,
                           std::stop_token stop)
    : files_(std::move(files)), options_(options), stop_(std::move(stop)) {
  StartEpoch(0);
}

std::optional<std::string> RecordStream::Next() {
  if (HasEnded()) return std::nullopt;
  if (std::optional<std::string> record = NextInEpoch()) return record;
  StartEpoch(epoch_ + 1);
  if (HasEnded()) return std::nullopt;
  std::optional<std::string> record = NextInEpoch();
  Require(record || stop_.stop_requested(), "there is no record to repeat in {}{}",
          files_[0].string(), files_.size() > 1 ? " or the other files" : "");
  return record;
}

void RecordStream::Skip(int64_t count) {
  int64_t first_epoch = 0;
  while (first_epoch < count && NextInEpoch()) ++first_epoch;
  if (first_epoch == count || first_epoch == 0) return;
  StartEpoch(count / first_epoch);
  for (int64_t left = count % first_epoch; left > 0 && !HasEnded(); --left) NextInEpoch();
}

void RecordStream::StartEpoch(int64_t epoch) {
  epoch_ = epoch;
  const auto number = static_cast<uint64_t>(epoch);
  std::seed_seq seeds{options_.seed, options_.seed >> 32U, number, number >> 32U};
  random_.seed(seeds);
  unread_files_.resize(files_.size());
  std::iota(unread_files_.rbegin(), unread_files_.rend(), 0);
  for (size_t size = files_.size(); size > 1 && options_.shuffle_buffer > 1; --size) {
    std::swap(unread_files_[size - 1], unread_files_[RandomBelow(size)]);
  }
}

bool RecordStream::HasEnded() const {
  return stop_.stop_requested() || (options_.epochs > 0 && epoch_ >= options_.epochs);
}

// The standard fixes the generator's numbers, but not those of its distributions or of shuffle.
size_t RecordStream::RandomBelow(size_t limit) { return random_() % limit; }

std::optional<std::string> RecordStream::NextInFiles() {
  while (!stop_.stop_requested()) {
    if (file_) {
      if (std::optional<std::string> record = file_->Next()) return record;
      file_.reset();
    }
    if (unread_files_.empty()) break;
    file_.emplace(files_[unread_files_.back()]);
    unread_files_.pop_back();
  }
  return std::nullopt;
}

std::optional<std::string> RecordStream::NextInEpoch() {
  while (std::ssize(buffer_) < options_.shuffle_buffer) {
    std::optional<std::string> record = NextInFiles();
    if (!record) break;
    buffer_.push_back(std::move(*record));
  }
  if (buffer_.empty()) return std::nullopt;
  std::swap(buffer_[RandomBelow(buffer_.size())], buffer_.back());
  std::string record = std::move(buffer_.back());
  buffer_.pop_back();
  return record;
}

}  // namespace opdock::internal
