// Convolutions term by term, for operands that are not finite.

#include "common/convolution.h"
#include "convolvers/convolver.h"

namespace tuned {
namespace {

using common::Goal;

class Termwise : public Convolver {
 public:
  Termwise(const Context& context, Pass pass, const common::WindowGeometry& geometry)
      : context_(context), pass_(pass), geometry_(geometry) {}

  void Run(const od::Call& call, const float* first, const float* second, float* result,
           Epilogue epilogue, PackedWeights* /*weights*/) const override {
    const common::WindowGeometry& g = geometry_;
    const common::DirectConvolution<float> direct(g);
    const int64_t image_pixels = g.rows.output * g.cols.output;
    const int64_t pixels = g.batch * image_pixels;
    if (pass_ == Pass::kForward) {
      std::fill_n(result, pixels * g.out_channels, 0.F);
      const int64_t grain = CeilDiv(kGrainMultiplyAdds, direct.pixel_cost());
      call.ParallelFor(pixels, grain, [&](int64_t begin, int64_t end, int worker) {
        direct.Add(Goal::kOutput, {first, second, nullptr, result}, begin, end, worker);
      });
      context_.elementwise.apply_epilogue(result, epilogue, result, pixels, g.out_channels);
    } else if (pass_ == Pass::kInputGradient) {
      std::fill_n(result, od::Product(g.InputDims()), 0.F);
      call.ParallelFor(pixels, image_pixels, [&](int64_t begin, int64_t end, int worker) {
        direct.Add(Goal::kInputGradient, {nullptr, second, first, result}, begin, end, worker);
      });
    } else {
      const int64_t size = FilterFloats(g);
      const int64_t grain = CeilDiv(pixels, MostSlices(size));
      const int64_t slices = CeilDiv(pixels, grain);
      float* partials = call.Scratch<float>(slices * size).data();
      call.ParallelFor(pixels, grain, [&](int64_t begin, int64_t end, int worker) {
        float* partial = partials + begin / grain * size;
        std::fill_n(partial, size, 0.F);
        direct.Add(Goal::kFilterGradient, {first, nullptr, second, partial}, begin, end, worker);
      });
      SumRows(call, context_, partials, slices, result, size);
    }
  }

 private:
  const Context& context_;
  Pass pass_;
  common::WindowGeometry geometry_;
};

}  // namespace

std::unique_ptr<Convolver> MakeTermwiseConvolver(const Context& context, Pass pass,
                                                 const common::WindowGeometry& geometry) {
  return std::make_unique<Termwise>(context, pass, geometry);
}

}  // namespace tuned
