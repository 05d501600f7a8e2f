// Softmax over the last axis, and the cross entropies built on it.
#include <cmath>

#include <opdock/plugin/broadcast.hpp>
#include "drivers/wide.h"

namespace portable {
namespace {

// With these, log(softmax(x)[i]) = (x[i] - largest) - log_total, and nothing overflows.
template <class T>
struct Normalizer {
  T LogProbability(T logit) const { return (logit - largest) - log_total; }

  T largest;
  T log_total;
};

// Writes the softmax of a row, which must have elements, to `probabilities`.
template <class T>
Normalizer<T> Normalize(const T* logits, int64_t classes, T* probabilities) {
  const T largest = *std::max_element(logits, logits + classes);
  double total = 0;
  for (int64_t i = 0; i < classes; ++i) {
    probabilities[i] = std::exp(logits[i] - largest);
    total += probabilities[i];
  }
  const auto scale = static_cast<T>(1 / total);
#pragma omp simd
  for (int64_t i = 0; i < classes; ++i) probabilities[i] *= scale;
  return {largest, static_cast<T>(std::log(total))};
}

template <class Body>
void ForEachRow(od::Call& call, int64_t rows, int64_t classes, const Body& body) {
  call.ParallelFor(rows, Grain(classes * kFunctionCost), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

template <bool kLogarithm>
void Softmax(od::Call& call, od::Tensor logits) {
  RequireMinRank(logits, 1, "logits");
  const WideResult output(call, call.Output(0, logits.dims(), kLogarithm ? 0 : od::Reuse(0)));
  if (logits.size() == 0) return;
  const int64_t classes = logits.dims().back();
  Dispatch(WideDType(logits.dtype()), kWideFloats, [&]<class T>() {
    const T* all = Widen<T>(call, logits);
    ForEachRow(call, logits.size() / classes, classes, [&](int64_t row) {
      const T* x = all + row * classes;
      T* y = output.data<T>() + row * classes;
      [[maybe_unused]] const Normalizer<T> normalizer = Normalize(x, classes, y);
      if constexpr (kLogarithm) {
        for (int64_t i = 0; i < classes; ++i) y[i] = normalizer.LogProbability(x[i]);
      }
    });
  });
  output.Finish();
}

// The wide elements of `x`, broadcast to the matrix `dims`.
template <class T>
const T* Expand(od::Call& call, od::Tensor x, od::Dims dims) {
  const T* elements = Widen<T>(call, x);
  if (x.size() == od::Product(dims)) return elements;
  const od::Broadcast<2> walk({x.dims(), dims});
  T* expanded = call.Scratch<T>(walk.count()).data();
  walk.ForEachRow(0, walk.count(), [&](int64_t at, const auto& offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      expanded[at + i] = elements[offsets[0] + i * walk.row_stride(0)];
  });
  return expanded;
}

void CrossEntropy(od::Call& call, od::Tensor features, od::Tensor labels) {
  const od::DimVector dims = od::BroadcastDims(features.dims(), labels.dims());
  od::Require(dims.size() == 2, "features and labels must make a matrix, but have shapes ",
              features.dims(), " and ", labels.dims());
  const int64_t classes = dims[1];
  const WideResult losses(call, call.Output(0, od::Dims(dims).first(1)));
  const WideResult gradients(call, call.Output(1, dims));
  losses.Zero();
  Dispatch(WideDType(features.dtype()), kWideFloats, [&]<class T>() {
    const T* logits = Expand<T>(call, features, dims);
    const T* targets = Expand<T>(call, labels, dims);
    ForEachRow(call, classes > 0 ? dims[0] : 0, classes, [&](int64_t row) {
      const int64_t first = row * classes;
      const Normalizer<T> normalizer =
          Normalize(logits + first, classes, gradients.data<T>() + first);
      double loss = 0;
      for (int64_t i = first; i < first + classes; ++i) {
        loss -= targets[i] * normalizer.LogProbability(logits[i]);
        gradients.data<T>()[i] -= targets[i];
      }
      losses.data<T>()[row] = static_cast<T>(loss);
    });
  });
  losses.Finish();
  gradients.Finish();
}

void SparseCrossEntropy(od::Call& call, od::Tensor features, od::Tensor labels) {
  features.RequireRank(2, "features");
  RequireDims(labels, features.dims().first(1), "labels");
  const int64_t classes = features.dim(1);
  od::Require(classes > 0, "features, of shape ", features.dims(),
              ", must have at least one class");
  const std::span<const int64_t> targets = IndicesBelow(call, labels, classes, "labels");
  const WideResult losses(call, call.Output(0, labels.dims()));
  const WideResult gradients(call, call.Output(1, features.dims(), od::Reuse(0)));
  Dispatch(WideDType(features.dtype()), kWideFloats, [&]<class T>() {
    const T* logits = Widen<T>(call, features);
    ForEachRow(call, features.dim(0), classes, [&](int64_t row) {
      const T* x = logits + row * classes;
      T* gradient = gradients.data<T>() + row * classes;
      const T chosen = x[targets[row]];
      losses.data<T>()[row] = -Normalize(x, classes, gradient).LogProbability(chosen);
      gradient[targets[row]] -= 1;
    });
  });
  losses.Finish();
  gradients.Finish();
}

}  // namespace

void RegisterSoftmax(od::Plugin& plugin) {
  plugin.Kernel<Softmax<false>>("Softmax");
  plugin.Kernel<Softmax<true>>("LogSoftmax");
  plugin.Kernel<CrossEntropy>("SoftmaxCrossEntropyWithLogits");
  plugin.Kernel<SparseCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits");
}

}  // namespace portable
