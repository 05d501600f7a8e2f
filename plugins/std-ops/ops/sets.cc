// Batches of sets. The last axis of a dense or a sparse tensor lists the members of one set.
#include "definitions.h"

namespace std_ops {
namespace {

void SetOperationShapes(Inference& node) {
  const auto rank_of = [&](int input, bool is_sparse) -> int64_t {
    if (is_sparse) return Length(node.shape(input + 2), "the shape of the sets");
    return WithRankAtLeast(node.shape(input), 2, "a batch of sets").rank();
  };
  const bool is_first_sparse = node.op().starts_with("Sparse");
  const bool is_second_sparse = node.op().ends_with("SparseSetOperation");
  const int64_t rank =
      MergeSizes(rank_of(0, is_first_sparse), rank_of(is_first_sparse ? 3 : 1, is_second_sparse),
                 "the ranks of the sets");
  node.Set(0, {kUnknown, rank});
  node.Set(1, {kUnknown});
  node.Set(2, {rank});
}

}  // namespace

void RegisterSets(od::Plugin& plugin) {
  const char* const attrs =
      "validate_indices: bool = true; T: type in [signed,uint8,uint16,string]}";
  const auto dense = [](const char* name) { return od::Text(name, ": T"); };
  const auto sparse = [](const char* name) {
    return od::Text(name, "_indices: int64, ", name, "_values: T, ", name, "_shape: int64");
  };
  const auto define = [&](const char* forms, const std::string& first, const std::string& second,
                          const char* summary) {
    plugin.Op(od::Text(forms, "SetOperation(", first, ", ", second, ") -> (", sparse("result"),
                       ") {set_operation: string; ", attrs),
              {summary, SetOperationShapes, NoGradient});
  };
  define("DenseToDense", dense("set1"), dense("set2"),
         "The union, intersection or difference of each two rows, as a sparse tensor.");
  define("DenseToSparse", dense("set1"), sparse("set2"),
         "DenseToDenseSetOperation, with a sparse second argument.");
  define("SparseToSparse", sparse("set1"), sparse("set2"),
         "DenseToDenseSetOperation, with sparse arguments.");
  plugin.Op(
      od::Text("SetSize(", sparse("set"), ") -> (size: int32) {", attrs),
      {"The number of different values in each row of a sparse tensor.", nullptr, NoGradient});
}

}  // namespace std_ops
