// Convolutions through oneDNN, a slice of the batch at a time.

#include "batch_slices.h"
#include "convolvers/convolver.h"

namespace tuned {
namespace {

using Slices = BatchSlices<dnn::Convolution>;

class OneDnnConvolver : public Convolver {
 public:
  OneDnnConvolver(const Context& context, Pass pass, const od::WindowGeometry& geometry,
                  Slices slices)
      : context_(context), pass_(pass), geometry_(geometry), slices_(std::move(slices)) {
    for (const dnn::Convolution& kind : slices_.kinds()) {
      packed_floats_ = std::max(packed_floats_, kind.filter_floats);
      scratch_floats_ = std::max(
          {scratch_floats_, kind.convolve.scratch_floats(), kind.reorder.scratch_floats()});
    }
  }

  void Run(const od::Call& call, const Operands& operands) override {
    const float* first = operands.first.first;
    float* result = operands.result.first;
    if (pass_ == Pass::kFilterGradient)
      return CorrelateImages(call, first, operands.second, result);
    ApplyFilter(call, first, operands.second, result, operands.absorbed.epilogue);
  }

 private:
  void ApplyFilter(const od::Call& call, const float* source, const float* filter, float* result,
                   const BlockFormula& epilogue) const {
    const WorkerScratch scratch(call, scratch_floats_);
    std::array<float*, 2> packed{};
    for (size_t kind = 0; kind < slices_.kinds().size(); ++kind) {
      packed[kind] = call.Scratch<float>(packed_floats_).data();
      slices_.kinds()[kind].reorder.Run({filter}, packed[kind], scratch[0]);
    }
    const bool is_forward = pass_ == Pass::kForward;
    const int64_t source_step = is_forward ? slices_.input_floats() : slices_.output_floats();
    const int64_t result_step = is_forward ? slices_.output_floats() : slices_.input_floats();
    call.ParallelFor(slices_.count(), 1, [&](int64_t slice, int64_t /*end*/, int worker) {
      float* target = result + slice * result_step;
      slices_[slice].convolve.Run({source + slice * source_step, packed[slices_.KindOf(slice)]},
                                  target, scratch[worker]);
      if (epilogue.empty()) return;
      const int64_t left = od::Product(geometry_.OutputDims()) - slice * result_step;
      const int64_t width = geometry_.out_channels;
      epilogue.Apply({slice * result_step,
                      width,
                      std::min(left, result_step) / width,
                      width,
                      {target, width},
                      {target, width}});
    });
  }

  void CorrelateImages(const od::Call& call, const float* x, const float* dy, float* result) const {
    const WorkerScratch scratch(call, scratch_floats_);
    const WorkerScratch packed(call, packed_floats_);
    const int64_t size = FilterFloats(geometry_);
    float* partials = call.Scratch<float>(slices_.count() * size).data();
    call.ParallelFor(slices_.count(), 1, [&](int64_t slice, int64_t /*end*/, int worker) {
      slices_[slice].convolve.Run(
          {x + slice * slices_.input_floats(), dy + slice * slices_.output_floats()},
          packed[worker], scratch[worker]);
      slices_[slice].reorder.Run({packed[worker]}, partials + slice * size, scratch[worker]);
    });
    SumRows(call, context_, partials, slices_.count(), result, size);
  }

  const Context& context_;
  Pass pass_;
  od::WindowGeometry geometry_;
  Slices slices_;
  int64_t packed_floats_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace

std::unique_ptr<Convolver> MakeOneDnnConvolver(const Context& context, Pass pass,
                                               const od::WindowGeometry& geometry) {
  // A slice repays the call, and the reading of the filter.
  constexpr int64_t kFewestPixels = 256;
  const int64_t pixels = std::max(kFewestPixels, 16 * kGrainMultiplyAdds / FilterFloats(geometry));
  int64_t images = CeilDiv(pixels, geometry.rows.output * geometry.cols.output);
  if (pass == Pass::kFilterGradient) {
    images = std::max(images, CeilDiv(geometry.batch, MostSlices(FilterFloats(geometry))));
  }
  std::optional<Slices> slices = Slices::Make(geometry, images, [&](const auto& slice) {
    return dnn::MakeConvolution(context.load, pass, slice);
  });
  if (!slices) return nullptr;
  return std::make_unique<OneDnnConvolver>(context, pass, geometry, std::move(*slices));
}

}  // namespace tuned
