// Resizing batches of NHWC images, and its gradients.
//
// Every method is separable: an output pixel is a weighted sum of a few input rows and columns, the
// taps. A gradient follows the same taps backwards.
#include <cmath>
#include <numbers>

#include "drivers/rows.h"

namespace portable {
namespace {

// For each output position, `count` input positions and their weights.
struct Taps {
  Taps(od::Call& call, int64_t outputs, int64_t per_output)
      : count(per_output),
        cells(ZeroScratch<int64_t>(call, CheckedMultiply(outputs, count)).data()),
        weights(ZeroScratch<float>(call, outputs * count).data()) {}

  int64_t count;
  int64_t* cells;
  float* weights;
};

enum class Method : uint8_t { kNearest, kBilinear, kBicubic, kArea, kFilter };

// Keys's cubic, whose slope at 1 is `a`.
float Cubic(float x, float a) {
  x = std::abs(x);
  if (x >= 2) return 0;
  if (x >= 1) return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}

float Mitchell(float x) {
  if (x >= 2) return 0;
  if (x >= 1) return ((-7 * x + 36) * x * x - 60 * x + 32) / 18;
  return ((21 * x - 36) * x * x + 16) / 18;
}

float BoxWeight(float x) {
  if (x == 0.5F) return 0.5F;
  return x < 0.5F ? 1 : 0;
}

template <int kRadius>
float Lanczos(float x) {
  const float angle = std::numbers::pi_v<float> * x;
  if (x <= 1e-3F) return 1;
  return x > kRadius ? 0 : kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

struct Filter {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

constexpr std::array kFilters = {
    Filter{"lanczos1", 1, Lanczos<1>},
    Filter{"lanczos3", 3, Lanczos<3>},
    Filter{"lanczos5", 5, Lanczos<5>},
    Filter{"gaussian", 1.5F, [](float x) { return x >= 1.5F ? 0 : std::exp(-2 * x * x); }},
    Filter{"box", 1, BoxWeight},
    Filter{"triangle", 1, [](float x) { return std::max(1 - x, 0.0F); }},
    Filter{"keyscubic", 2, [](float x) { return Cubic(x, -0.5F); }},
    Filter{"mitchellcubic", 2, Mitchell},
};

void Normalize(std::span<float> weights) {
  float total = 0;
  for (const float weight : weights) total += weight;
  for (float& weight : weights) weight = std::abs(total) < 1e-35F ? 0 : weight / total;
}

class Resampler {
 public:
  Resampler(const od::Node& node, const Method& method)
      : method_(method),
        aligns_corners_(node.Has("align_corners") && node.Bool("align_corners")),
        half_pixels_(node.Has("half_pixel_centers") && node.Bool("half_pixel_centers")),
        antialias_(method == Method::kFilter && node.Bool("antialias")) {
    od::Require(!aligns_corners_ || !half_pixels_,
                "align_corners and half_pixel_centers exclude each other");
    if (method != Method::kFilter) return;
    filter_ = std::ranges::find(kFilters, node.Str("kernel_type"), &Filter::name);
    od::Require(filter_ != kFilters.end(), "there is no kernel_type '", node.Str("kernel_type"),
                "'");
  }

 protected:
  // `axis` is 0 for rows and 1 for columns.
  Taps TapsOf(od::Call& call, int axis, int64_t inputs, int64_t outputs) const {
    if (method_ == Method::kFilter) return FilterTaps(call, axis, inputs, outputs);
    const float scale = aligns_corners_ && outputs > 1
                            ? static_cast<float>(inputs - 1) / static_cast<float>(outputs - 1)
                            : static_cast<float>(inputs) / static_cast<float>(outputs);
    const Taps taps(call, outputs, TapCount(scale));
    for (int64_t o = 0; o < outputs; ++o) {
      const std::span weights(taps.weights + o * taps.count, taps.count);
      const int64_t first = Weigh(static_cast<float>(o), scale, weights);
      for (int64_t k = 0; k < taps.count; ++k) {
        const int64_t cell = taps.cells[o * taps.count + k] =
            std::clamp<int64_t>(first + k, 0, inputs - 1);
        if (method_ == Method::kBicubic && half_pixels_ && cell != first + k) weights[k] = 0;
      }
      if (method_ == Method::kBicubic && half_pixels_) Normalize(weights);
    }
    return taps;
  }

  Method method_;

 private:
  int64_t TapCount(float scale) const {
    switch (method_) {
      case Method::kNearest: return 1;
      case Method::kBilinear: return 2;
      case Method::kBicubic: return 4;
      default: return static_cast<int64_t>(scale) + 2;
    }
  }

  // Sets the weights of neighbouring cells, and returns the first of those.
  int64_t Weigh(float output, float scale, std::span<float> weights) const {
    const float scaled = (half_pixels_ ? output + 0.5F : output) * scale;
    if (method_ == Method::kNearest) {
      weights[0] = 1;
      return static_cast<int64_t>(aligns_corners_ ? std::round(scaled) : scaled);
    }
    const float at = half_pixels_ ? scaled - 0.5F : scaled;
    const float first = std::floor(at);
    for (size_t k = 0; k < weights.size(); ++k) {
      const auto offset = static_cast<float>(k);
      if (method_ == Method::kBilinear) {
        weights[k] = k == 0 ? 1 - (at - first) : at - first;
      } else if (method_ == Method::kBicubic) {
        // TensorFlow reads these weights from a table of 1024 steps.
        weights[k] = Cubic(std::nearbyint((at - first) * 1024) / 1024 + 1 - offset,
                           half_pixels_ ? -0.5F : -0.75F);
      } else {
        const float covered =
            std::min(first + offset + 1, (output + 1) * scale) - std::max(first + offset, at);
        weights[k] = std::max(covered, 0.0F) / scale;
      }
    }
    return static_cast<int64_t>(first) - (method_ == Method::kBicubic ? 1 : 0);
  }

  Taps FilterTaps(od::Call& call, int axis, int64_t inputs, int64_t outputs) const {
    const od::In<float> scales = call.input(2);
    const od::In<float> shifts = call.input(3);
    RequireDims(scales, Sizes(2), "scale");
    RequireDims(shifts, Sizes(2), "translation");
    const float step = 1 / scales[axis];
    od::Require(step > 0 && std::isfinite(step), "scale must be positive and finite");
    const float spread = antialias_ ? std::max(step, 1.0F) : 1;
    const float radius = filter_->radius * spread;
    const auto size = static_cast<float>(inputs);
    const Taps taps(call, outputs, static_cast<int64_t>(std::min(2 * std::ceil(radius) + 1, size)));
    for (int64_t o = 0; o < outputs; ++o) {
      const float at = (static_cast<float>(o) + 0.5F) * step - step * shifts[axis];
      if (!(at >= 0 && at <= size)) continue;
      const auto first =
          static_cast<int64_t>(std::clamp(std::ceil(at - radius - 0.5F), 0.0F, size - 1));
      const int64_t count = std::min(taps.count, inputs - first);
      for (int64_t k = 0; k < count; ++k) {
        taps.cells[o * taps.count + k] = first + k;
        taps.weights[o * taps.count + k] =
            filter_->weight(std::abs(static_cast<float>(first + k) + 0.5F - at) / spread);
      }
      Normalize({taps.weights + o * taps.count, static_cast<size_t>(count)});
    }
    return taps;
  }

  bool aligns_corners_;
  bool half_pixels_;
  bool antialias_;
  const Filter* filter_ = nullptr;
};

// `images` with another height and width.
od::DimVector Resized(od::Tensor images, od::Dims size) {
  images.RequireRank(4, "the images");
  od::Require(std::min({images.dim(1), images.dim(2), size[0], size[1]}) > 0, "images of shape ",
              images.dims(), " cannot be resized to ", size);
  return {images.dim(0), size[0], size[1], images.dim(3)};
}

void AddScaled(const float* source, float weight, float* target, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] += weight * source[i];
}

// As interpolation between neighbours, so that a flat image stays exactly flat.
void BlendRow(const float* top, const float* bottom, float down, const Taps& columns, int64_t width,
              int64_t channels, float* row) {
  for (int64_t x = 0; x < width; ++x, row += channels) {
    const int64_t left = columns.cells[2 * x] * channels;
    const int64_t right = columns.cells[2 * x + 1] * channels;
    const float across = columns.weights[2 * x + 1];
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) {
      const float above = top[left + c] + (top[right + c] - top[left + c]) * across;
      const float below = bottom[left + c] + (bottom[right + c] - bottom[left + c]) * across;
      row[c] = above + (below - above) * down;
    }
  }
}

struct Resize : Resampler {
  using Resampler::Resampler;

  void operator()(od::Call& call, od::Tensor images, od::Tensor size) const {
    const od::MutableTensor output = call.Output(0, Resized(images, IndexVector(size, "size", 2)));
    if (output.size() == 0) return;
    const int64_t height = output.dim(1);
    const int64_t width = output.dim(2);
    const int64_t channels = output.dim(3);
    const Taps rows = TapsOf(call, 0, images.dim(1), height);
    const Taps columns = TapsOf(call, 1, images.dim(2), width);
    const int64_t lines = output.dim(0) * height;
    const auto source_line = [&](int64_t line, int64_t k) {
      return line / height * images.dim(1) + rows.cells[line % height * rows.count + k];
    };
    if (method_ == Method::kNearest) {
      const std::span<int64_t> picks = call.Scratch<int64_t>(lines * width);
      for (int64_t line = 0; line < lines; ++line) {
        const int64_t first = source_line(line, 0) * images.dim(2);
        for (int64_t x = 0; x < width; ++x) picks[line * width + x] = first + columns.cells[x];
      }
      return PickRows(call, images.bytes(), picks, RowBytes(images, 3), output.mutable_bytes());
    }
    const float* input = ElementsAs<float>(call, images);
    const int64_t stride = images.dim(2) * channels;
    const PerWorker<float> blends(call, stride);
    call.ParallelFor(
        lines, Grain(width * channels * (rows.count + columns.count)),
        [&](int64_t begin, int64_t end, int worker) {
          for (int64_t line = begin; line < end; ++line) {
            float* row = MutableElements<float>(output) + line * width * channels;
            const float* weights = rows.weights + line % height * rows.count;
            if (method_ == Method::kBilinear) {
              BlendRow(input + source_line(line, 0) * stride, input + source_line(line, 1) * stride,
                       weights[1], columns, width, channels, row);
              continue;
            }
            float* blend = blends.Of(worker);
            std::fill_n(blend, stride, 0);
            std::fill_n(row, width * channels, 0);
            for (int64_t k = 0; k < rows.count; ++k) {
              if (weights[k] != 0)
                AddScaled(input + source_line(line, k) * stride, weights[k], blend, stride);
            }
            for (int64_t tap = 0; tap < width * columns.count; ++tap) {
              if (columns.weights[tap] == 0) continue;
              AddScaled(blend + columns.cells[tap] * channels, columns.weights[tap],
                        row + tap / columns.count * channels, channels);
            }
          }
        });
  }
};

// The second input is the original images or, for the nearest neighbour, their size.
struct ResizeGrad : Resampler {
  using Resampler::Resampler;

  void operator()(od::Call& call, od::Tensor gradient, od::Tensor original) const {
    if (method_ != Method::kNearest) original.RequireRank(4, "original_image");
    const od::DimVector dims = Resized(
        gradient, method_ == Method::kNearest ? IndexVector(original, "size", 2)
                                              : od::DimVector(original.dims().subspan(1, 2)));
    if (method_ != Method::kNearest) RequireDims(original, dims, "original_image");
    const ResultAs<float> sums(call, call.Output(0, dims));
    if (sums.size() == 0) return;
    sums.Zero();
    const int64_t height = gradient.dim(1);
    const int64_t width = gradient.dim(2);
    const int64_t channels = dims[3];
    const int64_t stride = dims[2] * channels;
    const Taps rows = TapsOf(call, 0, dims[1], height);
    const Taps columns = TapsOf(call, 1, dims[2], width);
    const float* dy = ElementsAs<float>(call, gradient);
    const PerWorker<float> blends(call, stride);
    call.ParallelFor(
        dims[0], Grain(height * width * channels * columns.count),
        [&](int64_t begin, int64_t end, int worker) {
          float* blend = blends.Of(worker);
          for (int64_t line = begin * height; line < end * height; ++line) {
            std::fill_n(blend, stride, 0);
            for (int64_t tap = 0; tap < width * columns.count; ++tap) {
              AddScaled(dy + (line * width + tap / columns.count) * channels, columns.weights[tap],
                        blend + columns.cells[tap] * channels, channels);
            }
            for (int64_t k = 0, tap = line % height * rows.count; k < rows.count; ++k, ++tap) {
              AddScaled(blend, rows.weights[tap],
                        &sums[(line / height * dims[1] + rows.cells[tap]) * stride], stride);
            }
          }
        });
    sums.Finish();
  }
};

}  // namespace

void RegisterImagesResize(od::Plugin& plugin) {
  static constexpr std::array kOps = {
      std::pair{"ResizeNearestNeighbor", Method::kNearest},
      std::pair{"ResizeBilinear", Method::kBilinear}, std::pair{"ResizeBicubic", Method::kBicubic},
      std::pair{"ResizeArea", Method::kArea}, std::pair{"ScaleAndTranslate", Method::kFilter}};
  for (const auto& [op, method] : kOps) {
    plugin.KernelWith<Resize>(op, {}, &method);
    if (method != Method::kArea)
      plugin.KernelWith<ResizeGrad>(od::Text(op, "Grad").c_str(), {}, &method);
  }
}

}  // namespace portable
