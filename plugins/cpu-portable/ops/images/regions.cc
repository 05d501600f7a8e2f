// Rectangles in images: drawing their outlines, and cutting them out.
#include <cmath>
#include <random>

#include "drivers/rows.h"

namespace portable {
namespace {

// Rounds toward zero. What is not a number, or very far out, stays outside every image.
int64_t ToCell(float position) {
  constexpr float kFar = 0x1p60F;
  return static_cast<int64_t>(std::isnan(position) ? -kFar : std::clamp(position, -kFar, kFar));
}

// The boxes' colours, in turn, as rows of `depth` elements of the images' dtype.
od::Tensor Palette(od::Call& call, od_dtype dtype, int64_t depth) {
  static constexpr std::array<std::array<float, 4>, 10> kDefaults = {{{1, 1, 0, 1},
                                                                      {0, 0, 1, 1},
                                                                      {1, 0, 0, 1},
                                                                      {0, 1, 0, 1},
                                                                      {0.5, 0, 0.5, 1},
                                                                      {0.5, 0.5, 0, 1},
                                                                      {0.5, 0, 0, 1},
                                                                      {0, 0, 0.5, 1},
                                                                      {0, 1, 1, 1},
                                                                      {1, 0, 1, 1}}};
  int64_t given = 0;
  if (call.input_count() > 2) {
    const od::Tensor colors = call.input(2);
    od::Require(colors.rank() == 2 && colors.dim(1) >= depth, "colors must be rows of at least ",
                depth, " channels, but has shape ", colors.dims());
    given = colors.dim(0);
  }
  const od::MutableTensor palette =
      call.Temporary(dtype, Sizes(given > 0 ? given : std::ssize(kDefaults), depth));
  const ResultAs<float> channels(call, palette);
  for (int64_t i = 0; i < palette.dim(0); ++i) {
    const float* colour =
        given > 0 ? Elements<float>(call.input(2)) + i * call.input(2).dim(1) : kDefaults[i].data();
    std::copy_n(colour, depth, channels.data() + i * depth);
    if (given == 0 && depth == 1) channels[i] = 1;
  }
  channels.Finish();
  return palette;
}

void DrawBoxes(od::Call& call, od::Tensor images, od::In<float> boxes) {
  images.RequireRank(4, "images");
  boxes.RequireRank(3, "boxes");
  RequireDims(boxes, Sizes(images.dim(0), boxes.dim(1), 4), "boxes");
  const int64_t height = images.dim(1);
  const int64_t width = images.dim(2);
  const int64_t depth = images.dim(3);
  od::Require(depth == 1 || depth == 3 || depth == 4, "images must have 1, 3 or 4 channels, not ",
              depth);
  const od::Tensor palette = Palette(call, images.dtype(), depth);
  const int64_t pixel = RowBytes(palette);
  std::byte* const canvas = EditInput(call).mutable_bytes();
  for (int64_t i = 0; i < boxes.size() / 4; ++i) {
    const float* box = boxes.data() + 4 * i;
    const int64_t top = ToCell(box[0] * static_cast<float>(height - 1));
    const int64_t left = ToCell(box[1] * static_cast<float>(width - 1));
    const int64_t bottom = ToCell(box[2] * static_cast<float>(height - 1));
    const int64_t right = ToCell(box[3] * static_cast<float>(width - 1));
    if (top > bottom || left > right) continue;
    std::byte* const image = canvas + i / boxes.dim(1) * height * width * pixel;
    const std::byte* colour = palette.bytes() + i % boxes.dim(1) % palette.dim(0) * pixel;
    const auto paint = [&](int64_t first_row, int64_t last_row, int64_t first, int64_t last) {
      for (int64_t y = std::max<int64_t>(first_row, 0); y <= std::min(last_row, height - 1); ++y) {
        for (int64_t x = std::max<int64_t>(first, 0); x <= std::min(last, width - 1); ++x)
          std::copy_n(colour, pixel, image + (y * width + x) * pixel);
      }
    };
    for (const int64_t y : {top, bottom}) paint(y, y, left, right);
    for (const int64_t x : {left, right}) paint(top, bottom, x, x);
  }
}

// What lies outside the image is filled with zeros, or with noise like the image's values.
class Glimpse {
 public:
  explicit Glimpse(const od::Node& node)
      : is_v2_(node.op().ends_with("V2")),
        is_centred_(node.Bool("centered")),
        is_normalized_(node.Bool("normalized")),
        noise_(node.Str("noise")) {
    const bool is_uniform = node.Bool("uniform_noise");
    if (noise_.empty()) noise_ = is_uniform ? "uniform" : "gaussian";
    od::Require(noise_ == "uniform" || noise_ == "gaussian" || noise_ == "zero",
                "noise must be uniform, gaussian or zero, but is '", noise_, "'");
    od::Require(!is_uniform || noise_ == "uniform", "noise '", noise_,
                "' needs uniform_noise to be false");
  }

  void operator()(od::Call& call, od::In<float> images, od::Tensor size, od::In<float> offsets) {
    images.RequireRank(4, "input");
    RequireDims(offsets, Sizes(images.dim(0), 2), "offsets");
    const od::DimVector window = IndexVector(size, "size", 2);
    const int64_t height = images.dim(1);
    const int64_t width = images.dim(2);
    const int64_t depth = images.dim(3);
    const od::Out<float> glimpses =
        ZeroOutput(call, 0, Sizes(images.dim(0), window[0], window[1], depth));
    if (glimpses.size() == 0 || images.size() == 0) return;
    for (int64_t n = 0; n < images.dim(0); ++n) {
      const std::span image(images.data() + n * height * width * depth, height * width * depth);
      const std::span glimpse(glimpses.data() + n * window[0] * window[1] * depth,
                              window[0] * window[1] * depth);
      const int64_t top = Start(offsets[2 * n], height, window[0]);
      const int64_t left = Start(offsets[2 * n + 1], width, window[1]);
      if (top < 0 || left < 0 || top + window[0] > height || left + window[1] > width)
        FillWithNoise(image, depth, glimpse);
      const int64_t first = std::max<int64_t>(left, 0);
      const int64_t count = std::min(left + window[1], width) - first;
      const int64_t bottom = count > 0 ? std::min(top + window[0], height) : 0;
      for (int64_t y = std::max<int64_t>(top, 0); y < bottom; ++y) {
        std::copy_n(&image[(y * width + first) * depth], count * depth,
                    &glimpse[((y - top) * window[1] + first - left) * depth]);
      }
    }
  }

 private:
  // The first cell of a window along one axis. In V2 only an offset that is both normalized and
  // centred names the window's middle.
  int64_t Start(float offset, int64_t cells, int64_t window) const {
    const auto size = static_cast<float>(cells);
    const bool names_middle = !is_v2_ || (is_normalized_ && is_centred_);
    if (is_normalized_) offset *= size;
    if (is_centred_) offset = (names_middle ? offset / 2 : offset) + size / 2;
    if (names_middle) offset -= static_cast<float>(window) / 2;
    return ToCell(offset);
  }

  void FillWithNoise(std::span<const float> image, size_t depth, std::span<float> glimpse) {
    if (noise_ == "uniform") {
      const auto [low, high] = std::ranges::minmax(image);
      std::uniform_real_distribution<float> unit;
      for (float& value : glimpse) value = low + (high - low) * unit(random_);
    }
    for (size_t c = 0; noise_ == "gaussian" && c < depth; ++c) {
      const double cells = static_cast<double>(image.size()) / static_cast<double>(depth);
      double low = image[c];
      double high = image[c];
      double mean = 0;
      for (size_t i = c; i < image.size(); i += depth) {
        low = std::min<double>(low, image[i]);
        high = std::max<double>(high, image[i]);
        mean += image[i] / cells;
      }
      double variance = 0;
      for (size_t i = c; i < image.size(); i += depth)
        variance += (image[i] - mean) * (image[i] - mean) / cells;
      std::normal_distribution<double> normal;
      for (size_t i = c; i < glimpse.size(); i += depth) {
        const double drawn = mean + std::sqrt(variance) * normal(random_);
        glimpse[i] = static_cast<float>(std::max(low, std::min(drawn, high)));
      }
    }
  }

  bool is_v2_;
  bool is_centred_;
  bool is_normalized_;
  std::string noise_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

void RegisterImagesRegions(od::Plugin& plugin) {
  for (const char* version : {"", "V2"}) {
    plugin.Kernel<DrawBoxes>(od::Text("DrawBoundingBoxes", version).c_str());
    plugin.Kernel<Glimpse>(od::Text("ExtractGlimpse", version).c_str());
  }
}

}  // namespace portable
