// The records of some files, epoch after epoch, in an order that depends only on a seed.
#pragma once

#include <opdock/records.h>

#include <random>
#include <stop_token>

#include "formats/record_file.h"

namespace opdock::internal {

// Each epoch seeds its own generator and empties the shuffle buffer. So any place in the stream can
// be found again by reading at most two epochs: one to count the records, and a part of another.
class RecordStream {
 public:
  // The stream ends early once `stop` is requested.
  RecordStream(std::vector<std::filesystem::path> files, const RecordOptions& options,
               std::stop_token stop);

  // Nothing at the end of the last epoch.
  std::optional<std::string> Next();
  // Leaves out the first records. Call it before Next.
  void Skip(int64_t count);

 private:
  void StartEpoch(int64_t epoch);
  bool HasEnded() const;
  size_t RandomBelow(size_t limit);
  std::optional<std::string> NextInFiles();
  std::optional<std::string> NextInEpoch();

  const std::vector<std::filesystem::path> files_;
  const RecordOptions options_;
  const std::stop_token stop_;

  int64_t epoch_ = 0;
  std::mt19937_64 random_;
  std::vector<size_t> unread_files_;  // the next one last
  std::optional<RecordFile> file_;
  std::vector<std::string> buffer_;
};

}  // namespace opdock::internal
