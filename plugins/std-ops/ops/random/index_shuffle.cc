// The place of an index in a random permutation.
#include "definitions.h"

namespace std_ops {
namespace {

// A vector if any input is given for each result, and a scalar if none is.
void IndexShuffleShape(Inference& node) {
  const Shape seed = WithRankAtLeast(node.shape(1), 1, "seed");
  MergeSizes(seed.dim(seed.rank() - 1), 3, "a seed's given and wanted lengths");
  Shape result;
  int scalars = 0;
  for (const Shape& given : {node.shape(0), Part(seed, 0, seed.rank() - 1), node.shape(2)}) {
    if (given.rank() == 0) ++scalars;
    if (given.rank() > 0) result = Merge(result, WithRank(given, 1, "a batch"), "the inputs");
  }
  node.Set(0, scalars == node.input_count() ? Shape::Scalar() : result);
}

}  // namespace

void RegisterRandomIndexShuffle(od::Plugin& plugin) {
  plugin.Op(
      "RandomIndexShuffle(index: dtype, seed: Tseed, max_index: dtype) -> (output: dtype) "
      "{rounds: int = 4; dtype: type in [int32,uint32,int64,uint64]; "
      "Tseed: type in [int32,uint32,int64,uint64]}",
      {"Where a permutation of [0, max_index], which a seed picks, takes an index.",
       IndexShuffleShape, NoGradient});
}

}  // namespace std_ops
