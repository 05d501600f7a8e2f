// The likeliest label sequences under connectionist temporal classification.
#include "definitions.h"

namespace std_ops {
namespace {

void BeamSearchShapes(Inference& node) {
  const int paths = node.output_count() / 3;
  for (int path = 0; path < paths; ++path) {
    node.Set(path, {kUnknown, 2});
    node.Set(paths + path, {kUnknown});
    node.Set(2 * paths + path, {2});
  }
  const int64_t batch = MergeSizes(WithRank(node.shape(0), 3, "inputs").dim(1),
                                   Length(node.shape(1), "sequence_length"), "the batch sizes");
  node.Set(3 * paths, {batch, paths});
}

}  // namespace

void RegisterSequencesBeamSearch(od::Plugin& plugin) {
  plugin.Op(
      "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: "
      "top_paths*int64, decoded_values: top_paths*int64, decoded_shape: top_paths*int64, "
      "log_probability: T) {beam_width: int >= 1; top_paths: int >= 1; merge_repeated: bool = "
      "true; "
      "T: type in [float,double] = float}",
      {"The likeliest labels of each sequence, as a sparse matrix for each rank.", BeamSearchShapes,
       NoGradient});
}

}  // namespace std_ops
