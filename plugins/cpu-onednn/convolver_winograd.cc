// 3x3 convolutions by Winograd's F(2x2, 3x3): a tile of 2x2 outputs takes 16 multiplications for
// each pair of channels, instead of 36. Its constants are 1 and 1/2, so unlike larger tiles it
// rounds no worse than the plain sum. An infinite input may give NaN.

#include "convolver.h"

namespace tuned {
namespace {

using common::WindowGeometry;

// What both passes need: the input's tiles, a block at a time.
class Winograd : public Convolver {
 protected:
  Winograd(const Context& context, const WindowGeometry& geometry)
      : context_(context),
        geometry_(geometry),
        in_(geometry.in_channels),
        out_(geometry.out_channels),
        patches_(Tiled(geometry), {1, 1}, kBlockTiles),
        tiles_(std::ssize(patches_.pixels())) {}

  // A worker's memory for one block.
  class Workspace {
   public:
    Workspace(const od::Call& call, const Winograd& owner)
        : input_stride_(PlaneStride(owner.tiles_ * owner.in_)),
          output_stride_(PlaneStride(owner.tiles_ * owner.out_)),
          staging_(call, owner.patches_.staging_floats()),
          inputs_(call, Planes::kCount * input_stride_),
          outputs_(call, Planes::kCount * output_stride_) {}

    float* staging(int worker) const { return staging_[worker]; }
    Planes inputs(int worker) const { return {inputs_[worker], input_stride_}; }
    Planes outputs(int worker) const { return {outputs_[worker], output_stride_}; }

   private:
    int64_t input_stride_, output_stride_;
    WorkerScratch staging_, inputs_, outputs_;
  };

  // An odd number of cache lines, so that the planes do not compete for one set of the cache.
  static int64_t PlaneStride(int64_t floats) {
    return (CeilDiv(floats, kMaxLanes) | 1) * kMaxLanes;
  }

  // Fills the worker's input planes.
  Tiles TransformInput(const float* x, int64_t index, const Workspace& space, int worker) const {
    const Patches::Block block = patches_.Prepare(x, index, space.staging(worker));
    context_.winograd.from_input(block.origin, std::span(patches_.pixels()).first(block.pixels),
                                 patches_.row_floats(), in_, space.inputs(worker));
    return {block.first_pixel, block.pixels, geometry_.rows.output, geometry_.cols.output, out_};
  }

  // About the part of some images that a block touches, to fetch while the products run.
  std::span<const float> Around(const float* images, const common::Dims4& dims,
                                int64_t block) const {
    const int64_t size = od::Product(dims) / patches_.block_count();
    if (block >= patches_.block_count()) return {};
    return {images + block * size, static_cast<size_t>(size)};
  }
  static std::span<const float> Share(std::span<const float> memory, int plane) {
    const size_t size = memory.size() / Planes::kCount;
    return memory.subspan(plane * size, size);
  }

  const Context& context_;
  WindowGeometry geometry_;
  int64_t in_, out_;
  Patches patches_;

 private:
  static constexpr int64_t kBlockTiles = 64;

  static WindowGeometry Tiled(WindowGeometry g) {
    for (common::WindowAxis* axis : {&g.rows, &g.cols}) {
      axis->output = CeilDiv(axis->output, 2);
      axis->window = 4;
      axis->stride = 2;
    }
    return g;
  }

  int64_t tiles_;  // in a block, at most
};

class Forward : public Winograd {
 public:
  Forward(const Context& context, const WindowGeometry& geometry) : Winograd(context, geometry) {}

  void Run(const od::Call& call, const float* x, const float* filter, float* y, Epilogue epilogue,
           PackedWeights* weights) const override {
    const MatrixRoutines& matrix = context_.matrix;
    const Product shape{
        .n = out_, .k = in_, .a_rows = {in_}, .a_cols = {1}, .b_stride = out_, .c_stride = out_};
    const int64_t packed_floats = shape.PackedFloats(matrix.panel_width);
    const auto pack = [&](float* panels) {
      const Planes planes = TransformFilter(call, filter);
      Product product = shape;
      for (int plane = 0; plane < Planes::kCount; ++plane) {
        product.b = planes[plane];
        matrix.pack(product, matrix.panel_width, panels + plane * packed_floats);
      }
    };
    const float* panels = weights != nullptr ? weights->Get(PackedWeights::kWinograd, in_, out_,
                                                            Planes::kCount * packed_floats, pack)
                                             : nullptr;
    const Planes filters = panels == nullptr ? TransformFilter(call, filter) : Planes();
    const Workspace space(call, *this);
    call.ParallelFor(patches_.block_count(), 1, [&](int64_t block, int64_t /*end*/, int worker) {
      const Tiles tiles = TransformInput(x, block, space, worker);
      const auto next_input = Around(x, geometry_.InputDims(), block + 1);
      const auto output = Around(y, geometry_.OutputDims(), block);
      for (int plane = 0; plane < Planes::kCount; ++plane) {
        Product product = shape;
        product.m = tiles.count;
        product.a = space.inputs(worker)[plane];
        product.b = filters[plane];
        product.c = space.outputs(worker)[plane];
        product.upcoming = {Share(next_input, plane), Share(output, plane)};
        if (panels != nullptr)
          product.UsePacked(panels + plane * packed_floats, matrix.panel_width);
        matrix.multiply(product);
      }
      context_.winograd.to_output(space.outputs(worker), tiles, epilogue, y);
    });
  }

 private:
  Planes TransformFilter(const od::Call& call, const float* filter) const {
    const int64_t stride = PlaneStride(in_ * out_);
    const Planes planes{call.Scratch<float>(Planes::kCount * stride).data(), stride};
    call.ParallelFor(in_ * out_, kGrainElements / 8, [&](int64_t begin, int64_t end) {
      context_.winograd.from_filter(filter + begin, in_ * out_, end - begin,
                                    {planes.data + begin, stride});
    });
    return planes;
  }
};

// The gradient of the transformed filter is summed over a slice's tiles, and transformed back once.
class FilterGradient : public Winograd {
 public:
  FilterGradient(const Context& context, const WindowGeometry& geometry)
      : Winograd(context, geometry) {}

  void Run(const od::Call& call, const float* x, const float* dy, float* result,
           Epilogue /*epilogue*/, PackedWeights* /*weights*/) const override {
    const int64_t size = FilterFloats(geometry_);
    const int64_t grain = BlocksInSlice(patches_, size);
    const int64_t slices = CeilDiv(patches_.block_count(), grain);
    float* partials = call.Scratch<float>(slices * size).data();
    const int64_t stride = PlaneStride(in_ * out_);
    const WorkerScratch sums(call, Planes::kCount * stride);
    const Workspace space(call, *this);
    call.ParallelFor(patches_.block_count(), grain, [&](int64_t begin, int64_t end, int worker) {
      const Planes filters{sums[worker], stride};
      for (int64_t block = begin; block < end; ++block) {
        const Tiles tiles = TransformInput(x, block, space, worker);
        context_.winograd.from_output(dy, tiles, space.outputs(worker));
        const auto next_input = Around(x, geometry_.InputDims(), block + 1);
        const auto next_dy = Around(dy, geometry_.OutputDims(), block + 1);
        for (int plane = 0; plane < Planes::kCount; ++plane) {
          context_.matrix.multiply({.m = in_,
                                    .n = out_,
                                    .k = tiles.count,
                                    .a = space.inputs(worker)[plane],
                                    .a_rows = {1},
                                    .a_cols = {in_},
                                    .b = space.outputs(worker)[plane],
                                    .b_stride = out_,
                                    .c = filters[plane],
                                    .c_stride = out_,
                                    .accumulate = block > begin,
                                    .upcoming = {Share(next_input, plane), Share(next_dy, plane)}});
        }
      }
      context_.winograd.to_filter(filters, in_ * out_, partials + begin / grain * size);
    });
    SumRows(call, context_, partials, slices, result, size);
  }
};

}  // namespace

bool SuitsWinograd(const WindowGeometry& g) {
  for (const common::WindowAxis& axis : {g.rows, g.cols}) {
    if (axis.window != 3 || axis.stride != 1 || axis.dilation != 1 || axis.output < 4) return false;
  }
  // With few channels or few pixels, the transforms cost more than they save.
  return g.groups == 1 && std::min(g.in_channels, g.out_channels) >= 32 &&
         g.batch * g.rows.output * g.cols.output >= 512;
}

std::unique_ptr<Convolver> MakeWinogradConvolver(const Context& context, Pass pass,
                                                 const WindowGeometry& geometry) {
  if (pass == Pass::kFilterGradient) return std::make_unique<FilterGradient>(context, geometry);
  return std::make_unique<Forward>(context, geometry);
}

}  // namespace tuned
