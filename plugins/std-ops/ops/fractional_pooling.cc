// Pooling by a ratio that need not be whole.
#include "definitions.h"

namespace std_ops {
namespace {

void FractionalPoolShapes(Inference& node) {
  Ints dims = WithRank(node.shape(0), 4, "value").dims();
  const std::span<const float> ratios = node.Floats("pooling_ratio");
  od::Require(ratios.size() == 4, "pooling_ratio must be 4 numbers");
  for (size_t axis = 0; axis < 4; ++axis) {
    if (dims[axis] == kUnknown || ratios[axis] == 1) continue;
    const float size = static_cast<float>(dims[axis]) / ratios[axis];
    dims[axis] = ratios[axis] > 1 ? static_cast<int64_t>(size) : kUnknown;
  }
  node.Set(0, dims);
  for (const int axis : {1, 2}) node.Set(axis, {AddSizes(dims[axis], 1)});
}

void FractionalAvgGradient(Gradient& g) {
  g.Set(0, Apply("FractionalAvgPoolGrad", {ShapeOf(g.x(), OD_INT64), g.dy(), g.y(1), g.y(2)},
                 g.Copy({"overlapping"})));
}

void FractionalMaxGradient(Gradient& g) {
  g.Set(0, Apply("FractionalMaxPoolGrad", {g.x(), g.y(), g.dy(), g.y(1), g.y(2)},
                 g.Copy({"overlapping"})));
}

}  // namespace

void RegisterFractionalPooling(od::Plugin& plugin) {
  const char* const cuts = "row_pooling_sequence: int64, col_pooling_sequence: int64)";
  const char* const types = "T: type in [float,double,int32,int64]}";
  const std::string pools =
      od::Text("(value: T) -> (output: T, ", cuts,
               " {pooling_ratio: list(float) >= 4; pseudo_random: bool = false; "
               "overlapping: bool = false; deterministic: bool = false; seed: int = 0; "
               "seed2: int = 0; ",
               types);
  const std::string routes =
      od::Text("out_backprop: T, ", cuts, " -> (output: T) {overlapping: bool = false; ", types);
  plugin.Op("FractionalAvgPool" + pools,
            {"The average of each region between random cuts of the rows and columns.",
             FractionalPoolShapes, FractionalAvgGradient, OD_OP_STATEFUL});
  plugin.Op("FractionalMaxPool" + pools,
            {"The largest cell of each region between random cuts of the rows and columns.",
             FractionalPoolShapes, FractionalMaxGradient, OD_OP_STATEFUL});
  plugin.Op("FractionalAvgPoolGrad(orig_input_tensor_shape: int64, " + routes,
            {"The gradient of FractionalAvgPool.", ShapeFromInput<0>});
  plugin.Op("FractionalMaxPoolGrad(orig_input: T, orig_output: T, " + routes,
            {"The gradient of FractionalMaxPool.", SameShape});
}

}  // namespace std_ops
