#include "convolvers/volume.h"

#include "convolvers/pixel_groups.h"
#include "narrow/widening.h"

namespace tuned {
namespace {

// For one group, which has `in` and `out` channels. The pointers are to its first ones.
void Convolve(const od::Call& call, const Context& context, const common::Volume& volume,
              int64_t in, int64_t out, const float* x, const float* filter, Rows<float> y) {
  const od::WindowAxis depth = volume.axes[0];
  const od::WindowGeometry plane{.batch = 1,
                                 .in_channels = in,
                                 .out_channels = out,
                                 .groups = 1,
                                 .rows = volume.axes[1],
                                 .cols = volume.axes[2]};
  const std::vector<TapRun> row_runs = FindTapRuns(plane.rows);
  const std::vector<TapRun> col_runs = FindTapRuns(plane.cols);
  const std::vector<int64_t> terms = FindTerms(plane, volume.channels);
  const int64_t k = std::ssize(terms);
  const int64_t pixels = plane.rows.output * plane.cols.output;
  const int64_t plane_floats = plane.rows.input * plane.cols.input * volume.channels;

  const Tiling tiling({volume.batch * depth.output, pixels, out, k * depth.window,
                       plane.in_channels, context.lanes, call.threads()});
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
          {plane, row_runs, col_runs, volume.channels, {1, plane.rows.output, plane.cols.output}},
          band, product);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        product.a = x + (first_plane + tap * depth.dilation) * plane_floats;
        product.b = filter + tap * k * y.stride + tile.cols.begin;
        product.accumulate = tap > taps.begin;
        context.matrix.multiply(product);
      }
    });
  });
}

void Output(od::Call& call, const Context& context, const common::Volume& volume, od::Dims dims) {
  const od::Tensor input = call.input(0);
  const od::Tensor filter = call.input(1);
  const int64_t groups = common::GroupCount(volume.channels, filter.dims());
  const int64_t in = volume.channels / groups;
  const int64_t out = dims.back() / groups;
  OutputAsFloats(call, context, dims, [&](od::Out<float> y) {
    if (input.size() == 0 || y.size() == 0) return std::fill(y.begin(), y.end(), 0.F);
    const float* x = Widened(call, context, input).data();
    const float* weights = Widened(call, context, filter).data();
    for (int64_t group = 0; group < groups; ++group) {
      Convolve(call, context, volume, in, out, x + group * in, weights + group * out,
               {y.data() + group * out, dims.back()});
    }
  });
}

}  // namespace

Convolution3D::Convolution3D(const od::Node& node, const Context& context)
    : context_(context), attrs_(node) {
  if (attrs_.channels_first) od::Decline("it takes the channels last");
}

void Convolution3D::operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
  filter.RequireRank(5, "the filter");
  const common::Volume volume = attrs_.Resolve(
      input.dims(), common::Volume::FilterSizes(filter.dims(), false), attrs_.strides);
  Output(call, context_, volume, volume.OutputDims(filter.dim(4)));
}

GeneralConvolution::GeneralConvolution(const od::Node& node, const Context& context)
    : context_(context), attrs_(node) {
  if (attrs_.channels_first()) od::Decline("it takes the channels last");
}

void GeneralConvolution::operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
  const common::GeneralShape shape = attrs_.Resolve(input.dims(), filter.dims());
  Output(call, context_, shape.volume, shape.result);
}

}  // namespace tuned
