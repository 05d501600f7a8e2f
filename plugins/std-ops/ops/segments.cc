// Reductions of the rows that share a segment id.
#include "definitions.h"

namespace std_ops {
namespace {

// The number of segments is the last input, where the op is told it.
void SegmentShape(Inference& node) {
  const int rank = node.op().starts_with("Unsorted") ? node.shape(1).rank() : 1;
  if (rank == kUnknown) return;
  const int64_t count = node.input_count() > 2
                            ? SizeFromValue(node.input(node.input_count() - 1), "num_segments")
                            : kUnknown;
  node.Set(0, Join({count}, From(WithRankAtLeast(node.shape(0), rank, "data"), rank)));
}

// A negative id stands for a segment past the last, whose gradient is zero.
void SegmentGradient(Gradient& g) {
  const Value count = RowsOf(g.y(), OD_INT64);
  const Value given = Cast(g.x(1), OD_INT64);
  const Value ids = Select(Apply("Less", {given, Scalar(given, 0)}), count, given);
  const auto reduce = [&](const char* op, Value rows) { return Apply(op, {rows, ids, count + 1}); };
  const auto spread = [&](Value segments) { return Apply("Gather", {segments, ids}); };
  const Value dy = spread(Apply("UnsortedSegmentSum", {g.dy(), Iota(count), count + 1}));
  const auto is = [&](const char* kind) { return g.op().find(kind) != std::string_view::npos; };
  if (is("Sum")) return g.Set(0, dy);
  if (is("Prod")) {
    const Value is_zero = Apply("Equal", {g.x(), Scalar(dy, 0)});
    const Value zeros = Cast(is_zero, OD_INT32);
    const Value factors = Select(is_zero, Scalar(dy, 1), g.x());
    const Value others_nonzero =
        Apply("Equal", {spread(reduce("UnsortedSegmentSum", zeros)), zeros});
    return g.Set(0, dy * Conj(Mask(others_nonzero,
                                   spread(reduce("UnsortedSegmentProd", factors)) / factors)));
  }
  // The rows of a mean, or those that tie for an extreme, share the gradient.
  const auto is_extreme = [&] {
    const char* const op = is("Max") ? "UnsortedSegmentMax" : "UnsortedSegmentMin";
    return Cast(Apply("Equal", {g.x(), spread(reduce(op, g.x()))}), dy.dtype());
  };
  const Value takes_part = is("Mean") ? Apply("OnesLike", {dy}) : is_extreme();
  g.Set(0, dy * takes_part / spread(reduce("UnsortedSegmentSum", takes_part)));
}

void UnsortedSegmentSumShape(Inference& node) {
  const int64_t segments = SizeFromValue(node.input(2), "num_segments");
  node.Set(0, Join({segments}, RowShape(node.shape(0), node.shape(1), "segment_ids")));
}

void UnsortedSegmentSumGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, GatherOrZero(g.dy(), g.x(1)));
}

// For the SparseSegment ops and their gradient ops, which are told their rows.
void SparseSegmentShape(Inference& node) {
  const Shape data = WithRankAtLeast(node.shape(0), 1, "the data");
  MergeSizes(Length(node.shape(1), "indices"), Length(node.shape(2), "segment_ids"),
             "the lengths of indices and segment_ids");
  const int64_t rows =
      node.input_count() > 3 ? SizeFromValue(node.input(3), "output_dim0") : kUnknown;
  node.Set(0, Join({rows}, From(data, 1)));
}

void PickedRowsShapes(Inference& node) {
  node.Set(0, Join({kUnknown}, From(WithRankAtLeast(node.shape(0), 1, "grad"), 1)));
  node.Set(1, {kUnknown});
}

void SparseSegmentGradient(Gradient& g) {
  if (!g.wants(0)) return;
  const std::string op = od::Text(g.op().substr(0, g.op().find("WithNumSegments")), "Grad");
  g.Set(0, Apply(op.c_str(), {g.dy(), g.x(1), g.x(2), RowsOf(g.x())}));
}

void SparseSegmentGradGradient(Gradient& g) {
  if (!g.wants(0)) return;
  const std::string forward(g.op().substr(0, g.op().rfind("Grad")));
  const Value segments = Apply(forward.c_str(), {g.dy(), g.x(1), g.x(2)});
  // The forward op stops at the last segment in use, and `grad` may have more rows.
  g.Set(0, Apply("UnsortedSegmentSum", {segments, Iota(RowsOf(segments)), RowsOf(g.x())}));
}

// Defines a SparseSegment op, its form that is told the number of segments, and its gradient op.
void DefineSparseSegment(od::Plugin& plugin, const char* name, const char* types,
                         const char* summary) {
  const char* const inputs = ": T, indices: Tidx, segment_ids: Tsegmentids";
  const char* const index_type = "Tidx: type in [int32,int64] = int32; ";
  const char* const id_type = "Tsegmentids: type in [int32,int64] = int32";
  const std::string first_attrs = od::Text("{T: type in [", types, "]; ", index_type);
  const std::string last_attrs = od::Text(id_type, "; sparse_gradient: bool = false}");
  plugin.Op(od::Text(name, "(data", inputs, ") -> (output: T) ", first_attrs, last_attrs),
            {summary, SparseSegmentShape, SparseSegmentGradient});
  plugin.Op(od::Text(name, "WithNumSegments(data", inputs,
                     ", num_segments: Tnumsegments) -> (output: T) ", first_attrs,
                     "Tnumsegments: type in [int32,int64] = int32; ", last_attrs),
            {od::Text(name, ", with a given number of segments.").c_str(), SegmentShape,
             SparseSegmentGradient});
  plugin.Op(od::Text(name, "Grad(grad", inputs,
                     ", output_dim0: int32) -> (output: T) {T: type in [floats]; ", index_type,
                     id_type, "}"),
            {od::Text("The gradient of ", name, ".").c_str(), SparseSegmentShape,
             SparseSegmentGradGradient});
  plugin.Op(od::Text(name, "GradV2(grad", inputs,
                     ", dense_output_dim0: int32) -> (output: T, sorted_unique_indices: Tidx) "
                     "{T: type in [floats]; ",
                     index_type, id_type, "}"),
            {od::Text("The gradient of ", name, ", for only the rows that it picks.").c_str(),
             PickedRowsShapes});
}

}  // namespace

void RegisterSegments(od::Plugin& plugin) {
  const std::string counted =
      ", num_segments: Tnumsegments) -> (output: T) {Tnumsegments: type in [int32,int64] = int32; ";
  for (const auto& [kind, noun, types] : {std::array<std::string_view, 3>{"Sum", "sum", "numeric"},
                                          {"Mean", "mean", "numeric"},
                                          {"Prod", "product", "numeric"},
                                          {"Max", "maximum", "real"},
                                          {"Min", "minimum", "real"}}) {
    const auto define = [&](const std::string& name, const std::string& rest, const char* ids) {
      plugin.Op(od::Text(name, "(data: T, segment_ids: Tindices", rest, "T: type in [", types,
                         "]; Tindices: type in [int32,int64]}"),
                {od::Text("The ", noun, " of the rows that share a segment id. ", ids).c_str(),
                 SegmentShape, SegmentGradient});
    };
    define(od::Text("Segment", kind), ") -> (output: T) {", "The ids are sorted.");
    if (kind == "Mean") continue;
    define(od::Text("Segment", kind, "V2"), counted, "The ids are sorted, and below num_segments.");
    if (kind != "Sum")
      define(od::Text("UnsortedSegment", kind), counted, "A negative id drops its row.");
  }

  plugin.Op(
      "UnsortedSegmentSum(data: T, segment_ids: Tindices, num_segments: Tnumsegments) "
      "-> (output: T) "
      "{T: type in [numeric]; Tindices: type in [int16,int32,int64]; "
      "Tnumsegments: type in [int32,int64] = int32}",
      {"Adds up the rows that share a segment id, and drops those with a negative one.",
       UnsortedSegmentSumShape, UnsortedSegmentSumGradient});

  DefineSparseSegment(plugin, "SparseSegmentSum", "real",
                      "Picks rows by index, and adds up those that share a sorted segment id.");
  DefineSparseSegment(plugin, "SparseSegmentMean", "floats",
                      "Picks rows by index, and averages those that share a sorted segment id.");
  DefineSparseSegment(plugin, "SparseSegmentSqrtN", "floats",
                      "SparseSegmentSum, divided by the square root of each segment's size.");
}

}  // namespace std_ops
