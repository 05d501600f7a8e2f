// Conditional accumulators, which gather gradients from many runs until one run takes their sum.
#include "definitions.h"

namespace std_ops {
namespace {

// In TensorFlow the handle is a container and a name.
void AccumulatorShape(Inference& node) { node.Set(0, {2}); }

void StepShape(Inference& node) { RequireScalar(node.shape(1), "the step"); }

void TakeShape(Inference& node) { RequireScalar(node.shape(1), "num_required"); }

void DefineAccumulatorOps(od::Plugin& plugin, std::string_view prefix, std::string_view handle,
                          void (*handle_shape)(Inference&)) {
  plugin.Op(
      od::Text(prefix, "ConditionalAccumulator() -> (handle: ", handle,
               ") "
               "{dtype: type in [numeric]; shape: shape; container: string = ''; "
               "shared_name: string = ''; reduction_type: string in ['MEAN','SUM'] = 'MEAN'}"),
      {"A handle to a sum of gradients that refuses stale ones.", handle_shape, NoGradient,
       OD_OP_STATEFUL | OD_OP_HANDLE});
  plugin.Op(od::Text(prefix, "AccumulatorApplyGradient(handle: ", handle,
                     ", local_step: int64, gradient: dtype) -> () "
                     "{dtype: type in [numeric]}"),
            {"Adds a gradient to an accumulator, unless its step is behind.", StepShape, nullptr,
             kWrites});
  plugin.Op(od::Text(prefix, "AccumulatorNumAccumulated(handle: ", handle,
                     ") -> (num_accumulated: int32)"),
            {"How many gradients an accumulator holds.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(
      od::Text(prefix, "AccumulatorSetGlobalStep(handle: ", handle,
               ", new_global_step: int64) -> ()"),
      {"Sets the step below which an accumulator drops gradients.", StepShape, nullptr, kWrites});
  plugin.Op(od::Text(prefix, "AccumulatorTakeGradient(handle: ", handle,
                     ", num_required: int32) -> (average: dtype) "
                     "{dtype: type in [numeric]}"),
            {"Waits for enough gradients, takes their mean or sum, and advances the step.",
             TakeShape, nullptr, kWrites | OD_OP_WAITS});
}

}  // namespace

void RegisterAccumulators(od::Plugin& plugin) {
  DefineAccumulatorOps(plugin, "", "ref string", AccumulatorShape);
  DefineAccumulatorOps(plugin, "Resource", "resource", ScalarShape);
  plugin.Op(
      "SparseConditionalAccumulator() -> (handle: ref string) {dtype: type in [numeric]; "
      "shape: shape; container: string = ''; shared_name: string = ''; "
      "reduction_type: string in ['MEAN','SUM'] = 'MEAN'}",
      {"ConditionalAccumulator, for gradients that have only some rows.", AccumulatorShape,
       NoGradient, OD_OP_STATEFUL | OD_OP_HANDLE});
  plugin.Op(
      "SparseAccumulatorApplyGradient(handle: ref string, local_step: int64, "
      "gradient_indices: int64, gradient_values: dtype, gradient_shape: int64) -> () "
      "{dtype: type in [numeric]; has_known_shape: bool}",
      {"Adds rows with rising indices to an accumulator, unless their step is behind.", StepShape,
       nullptr, kWrites});
  plugin.Op(
      "SparseAccumulatorTakeGradient(handle: ref string, num_required: int32) "
      "-> (indices: int64, values: dtype, shape: int64) {dtype: type in [numeric]}",
      {"Waits for enough gradients, takes each row's mean or sum, and advances the step.",
       TakeShape, nullptr, kWrites | OD_OP_WAITS});
}

}  // namespace std_ops
