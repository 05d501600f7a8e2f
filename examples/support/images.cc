#include "images.h"

#include <fmt/core.h>
#include <zlib.h>

#include <numeric>
#include <random>

namespace examples {
namespace {

constexpr int64_t kPixels = Images::kSide * Images::kSide;

[[noreturn]] void Refuse(const std::filesystem::path& path, std::string_view problem) {
  throw std::runtime_error(
      fmt::format("'{}' {}; install the Debian package dataset-fashion-mnist, or pass --data",
                  path.string(), problem));
}

// A gzipped IDX file holds big-endian words, for its type and for each size, and then bytes.
std::vector<uint8_t> ReadIdx(const std::filesystem::path& path,
                             const std::vector<int64_t>& item_dims) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) Refuse(path, "cannot be opened");
  const auto read_word = [&] {
    std::array<uint8_t, 4> bytes{};
    if (gzread(file.get(), bytes.data(), bytes.size()) != 4) Refuse(path, "is cut short");
    return int64_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  };
  constexpr int64_t kUnsignedBytes = 0x800;
  constexpr int64_t kMostBytes = 1 << 30;
  if (read_word() != kUnsignedBytes + 1 + std::ssize(item_dims)) Refuse(path, "is no IDX file");
  int64_t size = read_word();
  for (const int64_t dim : item_dims) {
    if (read_word() != dim) Refuse(path, "has images of another size");
    size *= dim;
  }
  if (size == 0 || size > kMostBytes) Refuse(path, "is empty or too large");
  std::vector<uint8_t> bytes(size);
  if (gzread(file.get(), bytes.data(), size) != size) Refuse(path, "is damaged or cut short");
  return bytes;
}

}  // namespace

Images::Images(const std::filesystem::path& folder, const std::string& part)
    : pixels_(ReadIdx(folder / (part + "-images-idx3-ubyte.gz"), {kSide, kSide})),
      labels_(ReadIdx(folder / (part + "-labels-idx1-ubyte.gz"), {})),
      order_(labels_.size()) {
  if (std::ssize(pixels_) != size() * kPixels) Refuse(folder, "lacks one label for each image");
}

Batch Images::Range(int64_t first, int64_t count) const {
  std::vector<int64_t> indices(std::min(count, size() - first));
  std::iota(indices.begin(), indices.end(), first);
  return Pick(indices);
}

Batch Images::ForStep(int64_t step, int64_t count) {
  count = std::min(count, size());
  const int64_t steps_per_pass = size() / count;
  if (const int64_t pass = step / steps_per_pass; pass != pass_) {
    std::iota(order_.begin(), order_.end(), 0);
    std::shuffle(order_.begin(), order_.end(), std::mt19937(pass));
    pass_ = pass;
  }
  return Pick(std::span(order_).subspan(step % steps_per_pass * count, count));
}

Batch Images::Pick(std::span<const int64_t> indices) const {
  using opdock::DType;
  const int64_t count = std::ssize(indices);
  Batch batch{{DType::kFloat32, {count, kSide, kSide, 1}}, {DType::kInt64, {count}}};
  float* pixel = batch.images.mutable_values<float>().data();
  int64_t* label = batch.labels.mutable_values<int64_t>().data();
  for (const int64_t index : indices) {
    const uint8_t* image = &pixels_[index * kPixels];
    pixel =
        std::transform(image, image + kPixels, pixel, [](uint8_t x) { return x * (1.F / 255); });
    *label++ = labels_[index];
  }
  return batch;
}

}  // namespace examples
