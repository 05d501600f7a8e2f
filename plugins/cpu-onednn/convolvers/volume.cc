#include "convolvers/volume.h"

#include "convolvers/pixel_groups.h"
#include "narrow/widening.h"

namespace tuned {

Convolution3D::Convolution3D(const od::Node& node, const Context& context)
    : context_(context), attrs_(node) {
  if (attrs_.channels_first) od::Decline("it takes the channels last");
}

void Convolution3D::operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
  filter.RequireRank(5, "the filter");
  const common::Volume volume = attrs_.Resolve(
      input.dims(), common::Volume::FilterSizes(filter.dims(), false), attrs_.strides);
  od::Require(filter.dim(3) == volume.channels, "the input has ", volume.channels,
              " channels, but the filter has ", filter.dim(3));
  OutputAsFloats(call, context_, volume.OutputDims(filter.dim(4)), [&](od::Out<float> y) {
    if (input.size() == 0 || y.size() == 0) return std::fill(y.begin(), y.end(), 0.F);
    Convolve(call, volume, Widened(call, context_, input).data(),
             Widened(call, context_, filter).data(), {y.data(), filter.dim(4)});
  });
}

void Convolution3D::Convolve(const od::Call& call, const common::Volume& volume, const float* x,
                             const float* filter, Rows<float> y) const {
  const od::WindowAxis depth = volume.axes[0];
  const od::WindowGeometry plane{.batch = 1,
                                 .in_channels = volume.channels,
                                 .out_channels = y.stride,
                                 .groups = 1,
                                 .rows = volume.axes[1],
                                 .cols = volume.axes[2]};
  const std::vector<TapRun> row_runs = FindTapRuns(plane.rows);
  const std::vector<TapRun> col_runs = FindTapRuns(plane.cols);
  const std::vector<int64_t> terms = FindTerms(plane, plane.in_channels);
  const int64_t k = std::ssize(terms);
  const int64_t pixels = plane.rows.output * plane.cols.output;
  const int64_t plane_floats = plane.rows.input * plane.cols.input * plane.in_channels;

  const Tiling tiling({volume.batch * depth.output, pixels, y.stride, k * depth.window,
                       plane.in_channels, context_.lanes, call.threads()});
  tiling.ForEachTile(call, [&](const Tiling::Tile& tile, int /*worker*/) {
    const int64_t z = tile.matrix % depth.output;
    const int64_t first_plane = tile.matrix / depth.output * depth.input + depth.Start(z);
    const od::Interval taps = depth.Taps(z);
    Product product{.n = tile.cols.size(),
                    .k = k,
                    .a_cols = {.table = terms.data()},
                    .b_stride = y.stride,
                    .c = y[tile.matrix * pixels] + tile.cols.begin,
                    .c_stride = y.stride};
    for (int64_t pixel = tile.rows.begin; taps.size() == 0 && pixel < tile.rows.end; ++pixel)
      std::fill_n(product.c + pixel * y.stride, product.n, 0.F);
    PixelGroups groups;
    ForEachBand(tile.rows, Product::kBlockRows, [&](od::Interval band) {
      groups.SetRows(
          {plane, row_runs, col_runs, plane.in_channels, {1, plane.rows.output, plane.cols.output}},
          band, product);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        product.a = x + (first_plane + tap * depth.dilation) * plane_floats;
        product.b = filter + tap * k * y.stride + tile.cols.begin;
        product.accumulate = tap > taps.begin;
        context_.matrix.multiply(product);
      }
    });
  });
}

}  // namespace tuned
