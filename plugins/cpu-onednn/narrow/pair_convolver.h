// The forward pass of a convolution in bfloat16 arithmetic. With the channels paired into words, it
// is a convolution of half as many channels.
#pragma once

#include "convolvers/convolver.h"
#include "narrow/pair_gemm.h"

namespace tuned {

class PairConvolver {
 public:
  explicit PairConvolver(const Context& context) : context_(context), gemm_(context) {}

  bool Suits(const od::WindowGeometry& geometry, od::Tensor filter) const;
  // Whether Run would like to multiply the padding as zeros. It does so only for a finite filter.
  bool MultipliesPadding(const od::WindowGeometry& geometry) const;

  // These take a geometry that is not empty, and operands of floats in NHWC that lack the filter.
  void Run(const od::Call& call, const od::WindowGeometry& geometry, od::Tensor filter,
           const Convolver::Operands& operands);
  // For the plugin's own loops. There is no prologue.
  Convolver::Operands InWords(const od::Call& call, const od::WindowGeometry& geometry,
                              od::Tensor filter, Convolver::Operands operands);

 private:
  Rows<const float> PairChannels(const od::Call& call, const od::WindowGeometry& geometry,
                                 Rows<const float> x) const;
  void PairPicked(const od::WindowGeometry& geometry, Rows<const float> x, od::Interval pixels,
                  float* words) const;

  const Context& context_;
  PairGemm gemm_;
  PlanCache<std::shared_ptr<Convolver>> convolvers_;
};

}  // namespace tuned
