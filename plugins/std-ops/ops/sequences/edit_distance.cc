// The Levenshtein distances between the rows of two sparse tensors.
#include "definitions.h"

namespace std_ops {
namespace {

void EditDistanceShape(Inference& node) {
  const std::optional<Ints> hypothesis = KnownValues(node.input(2));
  std::optional<Ints> dims = KnownValues(node.input(5));
  if (!hypothesis || !dims) return;
  od::Require(hypothesis->size() == dims->size(), "hypothesis and truth differ in rank");
  if (dims->empty()) return;
  dims->pop_back();
  for (size_t i = 0; i < dims->size(); ++i)
    (*dims)[i] = std::max({(*dims)[i], (*hypothesis)[i], kUnknown});
  node.Set(0, *dims);
}

}  // namespace

void RegisterSequencesEditDistance(od::Plugin& plugin) {
  plugin.Op(
      "EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
      "truth_indices: int64, truth_values: T, truth_shape: int64) -> (output: float) "
      "{normalize: bool = true; T: type}",
      {"The fewest edits that turn each row of one sparse tensor into that of another.",
       EditDistanceShape, NoGradient});
}

}  // namespace std_ops
