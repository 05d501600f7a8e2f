// Warping images by projective transforms.
#include <cmath>

#include "drivers/rows.h"

namespace portable {
namespace {

// Each transform maps a point of the output to the point of the input that it shows.
class Transform {
 public:
  explicit Transform(const od::Node& node) : blends_(node.Str("interpolation") == "BILINEAR") {
    static constexpr std::array<std::string_view, 4> kNames = {"CONSTANT", "NEAREST", "REFLECT",
                                                               "WRAP"};
    od::Require(blends_ || node.Str("interpolation") == "NEAREST",
                "interpolation must be NEAREST or BILINEAR");
    od::Require(std::ranges::count(kNames, node.Str("fill_mode")) > 0,
                "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP");
    fill_ = static_cast<Fill>(std::ranges::find(kNames, node.Str("fill_mode")) - kNames.begin());
  }

  void operator()(od::Call& call, od::Tensor images, od::In<float> transforms,
                  od::Tensor output_shape) const {
    images.RequireRank(4, "images");
    const bool is_shared = transforms.size() == 8;
    RequireDims(transforms, Sizes(is_shared ? 1 : images.dim(0), 8), "transforms");
    const od::DimVector size = IndexVector(output_shape, "output_shape", 2);
    const auto outside = static_cast<float>(
        call.input_count() > 3 ? RealScalar(call, call.input(3), "fill_value") : 0);
    const int64_t channels = images.dim(3);
    const ResultAs<float> result(call,
                                 call.Output(0, Sizes(images.dim(0), size[0], size[1], channels)));
    if (result.size() == 0) return;
    const float* input = ElementsAs<float>(call, images);
    const std::span<float> blank = call.Scratch<float>(channels);
    std::ranges::fill(blank, outside);
    const auto height = static_cast<float>(images.dim(1));
    const auto width = static_cast<float>(images.dim(2));
    call.ParallelFor(
        result.size() / channels, Grain(channels * 4 * kFunctionCost),
        [&](int64_t begin, int64_t end) {
          for (int64_t pixel = begin; pixel < end; ++pixel) {
            const int64_t line = pixel / size[1];
            const int64_t image = line / size[0];
            const float* t = transforms.data() + (is_shared ? 0 : 8 * image);
            const auto u = static_cast<float>(pixel % size[1]);
            const auto v = static_cast<float>(line % size[0]);
            const float depth = t[6] * u + t[7] * v + 1;
            const float x = Fold((t[0] * u + t[1] * v + t[2]) / depth, width);
            const float y = Fold((t[3] * u + t[4] * v + t[5]) / depth, height);
            const auto at = [&](float row, float column) {
              if (depth == 0 || !(row >= 0 && row < height && column >= 0 && column < width))
                return static_cast<const float*>(blank.data());
              return input + ((image * images.dim(1) + static_cast<int64_t>(row)) * images.dim(2) +
                              static_cast<int64_t>(column)) *
                                 channels;
            };
            if (!blends_ || !std::isfinite(x + y)) {
              std::copy_n(at(std::round(y), std::round(x)), channels, &result[pixel * channels]);
              continue;
            }
            const float top = std::floor(y);
            const float left = std::floor(x);
            const std::array near = {at(top, left), at(top, left + 1), at(top + 1, left),
                                     at(top + 1, left + 1)};
            for (int64_t c = 0; c < channels; ++c) {
              result[pixel * channels + c] =
                  std::lerp(std::lerp(near[0][c], near[1][c], x - left),
                            std::lerp(near[2][c], near[3][c], x - left), y - top);
            }
          }
        });
    result.Finish();
  }

 private:
  enum class Fill : uint8_t { kConstant, kNearest, kReflect, kWrap };

  // Brings a coordinate onto the image, as the fill mode says.
  float Fold(float at, float size) const {
    if (fill_ == Fill::kConstant || (at >= 0 && at <= size - 1)) return at;
    if (fill_ == Fill::kWrap && size > 1)
      at += size * (at < 0 ? std::trunc(-at / (size - 1)) + 1 : -std::trunc(at / (size - 1)));
    if (fill_ == Fill::kReflect) {
      const float turned = std::fmod(at < 0 ? -at - 1 : at, 2 * size);
      at = turned >= size ? 2 * size - turned - 1 : turned;
    }
    return std::max(std::min(at, size - 1), 0.0F);
  }

  bool blends_;
  Fill fill_;
};

}  // namespace

void RegisterImagesWarp(od::Plugin& plugin) {
  plugin.Kernel<Transform>("ImageProjectiveTransformV2");
  plugin.Kernel<Transform>("ImageProjectiveTransformV3");
}

}  // namespace portable
