// Reading TFRecord files in batches.
#pragma once

#include <opdock/tensor.h>

#include <filesystem>
#include <optional>

namespace opdock {

struct RecordOptions {
  int64_t batch_size = 1;  // of each shard
  // How many records wait in the buffer from which the next is drawn. Above 1, each epoch also
  // takes the files in a new order.
  int64_t shuffle_buffer = 1;
  uint64_t seed = 0;
  int64_t epochs = 1;  // 0 means no end
  // The readers of one job differ only in `shard`. They get the same number of batches, and no
  // record twice.
  int shard = 0;
  int shards = 1;
  // The number of batches to leave out. To resume, pass the number that were used before the stop.
  int64_t skip = 0;
  int prefetch = 2;  // batches that wait ready
};

// Reads plain, gzip and zlib files, on a thread of its own. The batches depend on the files and the
// options alone. A batch may span two epochs, so only the last one can be short; if it has fewer
// records than there are shards, it is dropped. One thread at a time may use a reader.
class RecordReader {
 public:
  // Throws if a file is missing, or an option is out of range.
  explicit RecordReader(std::vector<std::filesystem::path> files,
                        const RecordOptions& options = {});
  RecordReader(RecordReader&& other) noexcept;
  RecordReader& operator=(RecordReader&& other) noexcept;
  ~RecordReader();

  // A vector of strings, or nothing after the last batch. Throws DATA_LOSS, with the file and the
  // offset, at a damaged record, and again at each later call.
  std::optional<Tensor> Next();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace opdock
