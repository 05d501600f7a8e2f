// For kernels that slide a window over three axes. They compute with the channels last.
#pragma once

#include "common/volume.h"
#include "drivers/cancellable.h"
#include "drivers/copy.h"
#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {

using common::Volume;

// Calls `body.operator()<T>()` with the type in which to compute on `dtype`.
template <class Body>
void WithReal(od_dtype dtype, const Body& body) {
  Dispatch(WideDType(dtype) == OD_FLOAT32 ? OD_FLOAT32 : OD_FLOAT64, kWideFloats, body);
}

template <class T>
const T* ChannelsLast(od::Call& call, const Volume& g, od::Tensor tensor) {
  const T* elements = ElementsAs<T>(call, tensor);
  if (!g.channels_first) return elements;
  T* permuted = call.Scratch<T>(tensor.size()).data();
  Permute(call, Sizes(tensor.dim(0), tensor.dim(1), od::Product(tensor.dims().subspan(2))),
          Sizes(0, 2, 1), sizeof(T), elements, permuted);
  return permuted;
}

// Sets output 0 by `fill(zeros)`, which works with channels last.
template <class T, class Fill>
void OutputVolume(od::Call& call, bool channels_first, od::Dims dims, const Fill& fill) {
  const ResultAs<T> result(call, call.Output(0, dims));
  if (result.size() == 0) return;
  T* elements = channels_first ? call.Scratch<T>(result.size()).data() : result.data();
  ZeroBytes(call, elements, result.size() * sizeof(T));
  fill(elements);
  if (channels_first)
    Permute(call, Sizes(dims[0], od::Product(dims.subspan(2)), dims[1]), Sizes(0, 2, 1), sizeof(T),
            elements, result.data());
  result.Finish();
}

template <class T>
void AddRow(const T* source, int64_t count, T* target, T weight = 1) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] += source[i] * weight;
}

struct VolumeKernel : common::VolumeAttrs {
  explicit VolumeKernel(const od::Node& node) : VolumeAttrs(node), dtype(node.output(0).dtype()) {
    if (node.Has("data_format") && node.Str("data_format") == "NCHW_VECT_C")
      od::Decline("NCHW_VECT_C is not supported");
  }

  // The V2 ops have the window's sizes and strides as their last two inputs.
  Volume Window(od::Call& call, od::Dims input) const {
    if (!sizes.empty()) return Resolve(input);
    const od::DimVector window = ShapeArgument(call.input(call.input_count() - 2), "ksize");
    od::Require(std::ssize(window) == rank, "ksize must have ", rank, " entries");
    return Resolve(input, window, IndexVector(call.input(call.input_count() - 1), "strides", rank));
  }
  // Calls `body(pixel)` for all. The pixels of one image stay together if `scatters`.
  template <class Body>
  static void ForEachPixel(od::Call& call, const Volume& g, bool scatters, const Body& body) {
    CancellableFor(call, g.batch * g.pixels(), scatters ? g.pixels() : Grain(g.taps() * g.channels),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t pixel = begin; pixel < end; ++pixel) body(pixel);
                   });
  }

  od_dtype dtype;
};

}  // namespace portable
