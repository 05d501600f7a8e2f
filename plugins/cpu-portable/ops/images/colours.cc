// Recolouring images.
#include <cmath>

#include "drivers/rows.h"

namespace portable {
namespace {

using Colour = std::array<double, 3>;

Colour ToHsv(Colour rgb) {
  const auto [r, g, b] = rgb;
  const double value = std::max({r, g, b});
  const double range = value - std::min({r, g, b});
  if (range <= 0) return {0, 0, value};
  double sixths = 0;  // of a turn from red, by way of green at 2 and blue at 4
  if (r == value) {
    sixths = (g - b) / range;
  } else if (g == value) {
    sixths = 2 + (b - r) / range;
  } else {
    sixths = 4 + (r - g) / range;
  }
  const double hue = sixths / 6;
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

Colour ToRgb(Colour hsv) {
  const auto mix = [&](double level) {
    return hsv[2] * (1 - hsv[1] + hsv[1] * std::clamp(level, 0.0, 1.0));
  };
  const double h = 6 * hsv[0];
  return {mix(std::abs(h - 3) - 1), mix(2 - std::abs(h - 2)), mix(2 - std::abs(h - 4))};
}

// The hue turns within the colour's own range, which also serves negative values.
Colour TurnHue(Colour rgb, double turn) {
  const double hue = ToHsv(rgb)[0] + turn;
  const auto [low, high] = std::ranges::minmax(rgb);
  Colour turned = ToRgb({hue - std::floor(hue), 1, high - low});
  for (double& level : turned) level += low;
  return turned;
}

Colour Saturate(Colour rgb, double factor) {
  Colour hsv = ToHsv(rgb);
  hsv[1] = std::clamp(hsv[1] * factor, 0.0, 1.0);
  return ToRgb(hsv);
}

// A function of two arguments gets the second from input 1.
template <auto kFunction>
void MapColours(od::Call& call, od::Tensor images) {
  od::Require(images.rank() > 0 && images.dims().back() == 3,
              "the images must have 3 channels, but have shape ", images.dims());
  const double amount =
      call.input_count() > 1 ? RealScalar(call, call.input(1), "the adjustment") : 0;
  const double* x = ElementsAs<double>(call, images);
  const ResultAs<double> y(call, call.Output(0, images.dims()));
  call.ParallelFor(y.size() / 3, Grain(4 * kFunctionCost), [&](int64_t begin, int64_t end) {
    for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
      const Colour colour = {x[i], x[i + 1], x[i + 2]};
      if constexpr (std::is_invocable_v<decltype(kFunction), Colour>) {
        std::ranges::copy(kFunction(colour), &y[i]);
      } else {
        std::ranges::copy(kFunction(colour, amount), &y[i]);
      }
    }
  });
  y.Finish();
}

void AdjustContrast(od::Call& call, od::Tensor images, od::In<float> contrast_factor) {
  RequireMinRank(images, 3, "images");
  const float factor = contrast_factor.Scalar("contrast_factor");
  const float* x = ElementsAs<float>(call, images);
  const ResultAs<float> y(call, call.Output(0, images.dims()));
  const int64_t channels = images.dims().back();
  const int64_t size = od::Product(images.dims().last(3));
  for (int64_t first = 0; first < y.size(); first += size) {
    for (int64_t c = first; c < first + channels; ++c) {
      double sum = 0;
      for (int64_t i = c; i < first + size; i += channels) sum += x[i];
      const auto mean =
          static_cast<float>(sum * static_cast<double>(channels) / static_cast<double>(size));
      for (int64_t i = c; i < first + size; i += channels) y[i] = (x[i] - mean) * factor + mean;
    }
  }
  y.Finish();
}

}  // namespace

void RegisterImagesColours(od::Plugin& plugin) {
  plugin.Kernel<MapColours<ToHsv>>("RGBToHSV");
  plugin.Kernel<MapColours<ToRgb>>("HSVToRGB");
  plugin.Kernel<MapColours<TurnHue>>("AdjustHue");
  plugin.Kernel<MapColours<Saturate>>("AdjustSaturation");
  plugin.Kernel<AdjustContrast>("AdjustContrastv2");
}

}  // namespace portable
