// What convolution and pooling share: both slide a window over images or volumes.
#pragma once

#include <opdock/plugin/window.hpp>
#include "common/volume.h"
#include "expressions.h"

namespace std_ops {

// Adds a node with the forward node's window.
inline Value Windowed(const Gradient& g, const std::string& op, const std::vector<Value>& inputs) {
  std::vector<od::Attr> attrs =
      g.Copy({"ksize", "strides", "dilations", "padding", "data_format", "include_batch_in_index"});
  if (g.Str("padding") == "EXPLICIT") attrs.emplace_back(*g.Find("explicit_paddings"));
  return Apply(op.c_str(), inputs, attrs);
}

// A run may give an empty output for a window larger than its input, but a graph may not plan one.
inline void SetOutput(const Inference& node, const od::WindowGeometry& geometry) {
  for (const od::WindowAxis& axis : {geometry.rows, geometry.cols}) {
    od::Require(axis.output != 0 || axis.input == 0, "the window does not fit the input, of shape ",
                Show(node.shape(0)));
  }
  const od::Dims4 dims = geometry.OutputDims();
  node.Set(0, Ints(dims.begin(), dims.end()));
}

// For a backprop op, whose input `kInput` gives the sizes of its output.
template <int kInput>
void BackpropShape(Inference& node) {
  node.Set(0, WithRank(ShapeFromValues(node.input(kInput), "the sizes"), 4, "the output"));
}

inline void SetDims(const Inference& node, const od::DimVector& dims) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, Ints(dims.begin(), dims.end()));
}

}  // namespace std_ops
