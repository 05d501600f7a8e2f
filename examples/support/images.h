// The Fashion-MNIST data: grey images of clothes in ten classes.
#pragma once

#include <opdock/tensor.h>

#include <filesystem>

namespace examples {

inline constexpr const char* kImagesFolder = "/usr/share/datasets/fashion-mnist";

struct Batch {
  opdock::Tensor images;  // float32 [n, 28, 28, 1], from 0 to 1
  opdock::Tensor labels;  // int64 [n]
};

class Images {
 public:
  static constexpr int64_t kSide = 28;
  static constexpr int64_t kClasses = 10;

  // `part` is "train" or "t10k".
  Images(const std::filesystem::path& folder, const std::string& part);

  int64_t size() const { return std::ssize(labels_); }
  // Up to `count` images in the file's order.
  Batch Range(int64_t first, int64_t count) const;
  // Each pass over the images has an order of its own. The batch depends on the arguments alone, so
  // training that resumes sees what it would have seen.
  Batch ForStep(int64_t step, int64_t count);

 private:
  Batch Pick(std::span<const int64_t> indices) const;

  std::vector<uint8_t> pixels_;
  std::vector<uint8_t> labels_;
  std::vector<int64_t> order_;
  int64_t pass_ = -1;  // that `order_` is for
};

}  // namespace examples
