// The gradient of AvgPool, a few rows at a time: for its own kernel and for fusions.
#pragma once

#include "context.h"

namespace tuned {

class AverageGradient {
 public:
  // Checks the op's two inputs, and gives the forward op's geometry.
  static od::WindowGeometry Resolve(const od::Window& window, const od::Call& call);

  // The forward op's input must not be empty.
  explicit AverageGradient(const od::WindowGeometry& geometry)
      : geometry_(geometry), rows_(geometry.rows), cols_(geometry.cols) {}

  // In NHWC, with rows numbered through the whole batch. `dx` is where the first of them goes.
  void Compute(const Context& context, const float* dy, float* dx, od::Interval rows) const;

 private:
  // The windows of one axis, as its input cells see them.
  struct Coverage {
    explicit Coverage(const od::WindowAxis& axis);
    std::vector<od::Interval> windows;
    std::vector<float> weights;
  };

  od::WindowGeometry geometry_;
  Coverage rows_, cols_;
};

}  // namespace tuned
