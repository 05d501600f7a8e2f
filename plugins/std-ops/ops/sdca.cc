// Stochastic dual coordinate ascent for linear models.
#include "definitions.h"

namespace std_ops {
namespace {

// The weights come just before the last input, which is the examples' state.
void SdcaShapes(Inference& node) {
  node.Set(0, {kUnknown, 4});
  for (int i = 1; i < node.output_count(); ++i)
    node.Set(i, node.shape(node.input_count() - node.output_count() + i - 1));
}

}  // namespace

void RegisterSdca(od::Plugin& plugin) {
  const auto define = [&](const char* op, const char* adaptive, const char* summary) {
    plugin.Op(
        od::Text(
            op,
            "(sparse_example_indices: num_sparse_features*int64, "
            "sparse_feature_indices: num_sparse_features*int64, "
            "sparse_feature_values: num_sparse_features_with_values*float, "
            "dense_features: num_dense_features*float, example_weights: float, "
            "example_labels: float, sparse_indices: num_sparse_features*int64, "
            "sparse_weights: num_sparse_features*float, dense_weights: num_dense_features*float, "
            "example_state_data: float) -> (out_example_state_data: float, "
            "out_delta_sparse_weights: num_sparse_features*float, "
            "out_delta_dense_weights: num_dense_features*float) {loss_type: string in "
            "['logistic_loss','squared_loss','hinge_loss','smooth_hinge_loss','poisson_loss']; ",
            adaptive,
            ": bool = false; num_sparse_features: int >= 0; "
            "num_sparse_features_with_values: int >= 0; num_dense_features: int >= 0; l1: float; "
            "l2: float; num_loss_partitions: int >= 1; num_inner_iterations: int >= 1}"),
        {summary, SdcaShapes, NoGradient});
  };
  define("SdcaOptimizerV2", "adaptive",
         "One pass of SDCA over a batch: the changes to a linear model.");
  define("SdcaOptimizer", "adaptative", "An older form of SdcaOptimizerV2.");
}

}  // namespace std_ops
