// The cross product of vectors in space.
#include "definitions.h"

namespace std_ops {
namespace {

void CrossProductShape(Inference& node) {
  const Shape vectors = WithRankAtLeast(MergeInputs(node, 0, 2), 1, "the vectors");
  if (!vectors.has_rank()) return;
  const int last = vectors.rank() - 1;
  node.Set(0, Replace(vectors, last, MergeSizes(vectors.dim(last), 3, "the vectors' lengths")));
}

void CrossProductGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, Apply("Cross", {g.x(1), g.dy()}));
  if (g.wants(1)) g.Set(1, Apply("Cross", {g.dy(), g.x(0)}));
}

}  // namespace

void RegisterLinearAlgebraCross(od::Plugin& plugin) {
  plugin.Op("Cross(a: T, b: T) -> (product: T) {T: type in [real]}",
            {"The cross product of each pair of vectors of three elements.", CrossProductShape,
             CrossProductGradient});
}

}  // namespace std_ops
