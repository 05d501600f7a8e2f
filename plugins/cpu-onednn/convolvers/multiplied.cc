// A depthwise convolution with several filters for each channel is one with a single filter, of an
// input whose channels are repeated.

#include "convolvers/convolver.h"

namespace tuned {
namespace {

using od::WindowGeometry;

class Multiplied : public Convolver {
 public:
  Multiplied(const Context& context, Pass pass, const WindowGeometry& geometry,
             std::unique_ptr<Convolver> plain)
      : context_(context),
        pass_(pass),
        pixels_(geometry.batch * geometry.rows.input * geometry.cols.input),
        channels_(geometry.in_channels),
        multiplier_(geometry.out_channels / geometry.in_channels),
        plain_(std::move(plain)) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const int64_t width = channels_ * multiplier_;
    const Rows<float> wide{call.Scratch<float>(pixels_ * width).data(), width};
    const auto for_each_band = [&](const auto& body) {
      ForEachShare(call, pixels_, pixels_ * width / kGrainElements, body);
    };
    Operands plain = operands;
    if (pass_ == Pass::kInputGradient) {
      plain.result = wide;
      plain_->Run(call, plain);
      return for_each_band([&](int64_t begin, int64_t end) {
        AddRepeats(wide[begin], operands.result[begin], (end - begin) * channels_);
      });
    }
    const Rows<const float> x = operands.first;
    for_each_band([&](int64_t pixel, int64_t end) {
      const int64_t run = x.stride == channels_ ? end - pixel : 1;
      for (; pixel < end; pixel += run)
        context_.elementwise.stretch(x[pixel], multiplier_, wide[pixel], run * channels_);
    });
    plain.first = {wide.first, width};
    plain_->Run(call, plain);
  }

 private:
  void AddRepeats(const float* repeats, float* sums, int64_t count) const {
    for (int64_t i = 0; i < count; ++i, repeats += multiplier_) {
      float sum = repeats[0];
      for (int64_t repeat = 1; repeat < multiplier_; ++repeat) sum += repeats[repeat];
      sums[i] = sum;
    }
  }

  const Context& context_;
  Pass pass_;
  int64_t pixels_, channels_;  // of the input
  int64_t multiplier_;
  std::unique_ptr<Convolver> plain_;
};

}  // namespace

std::unique_ptr<Convolver> MakeMultiplied(const Context& context, Pass pass,
                                          const WindowGeometry& geometry) {
  WindowGeometry plain = geometry;
  plain.groups = plain.in_channels = geometry.out_channels;
  return std::make_unique<Multiplied>(context, pass, geometry,
                                      MakeOwnConvolver(context, pass, plain));
}

}  // namespace tuned
