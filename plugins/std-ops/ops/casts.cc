// Conversions between dtypes.
#include "definitions.h"

namespace std_ops {
namespace {

void CastShape(Inference& node) {
  const od_dtype target = node.Type("DstT");
  std::optional<Ints> values;
  if (target == OD_INT32 || target == OD_INT64) values = PartialValues(node.input(0));
  if (values && target == OD_INT32) {
    for (int64_t& value : *values) value = std::in_range<int32_t>(value) ? value : kUnknownValue;
  }
  SetWithValues(node, 0, node.shape(0), values);
}

void CastGradient(Gradient& g) {
  const auto is_continuous = [](od_dtype dtype) { return IsFloat(dtype) || IsComplex(dtype); };
  const od_dtype source = g.Type("SrcT");
  if (is_continuous(source) && is_continuous(g.Type("DstT"))) g.Set(0, Cast(g.dy(), source));
}

void BitcastShape(Inference& node) {
  const auto from = static_cast<int64_t>(od::SizeOf(node.Type("T")));
  const auto to = static_cast<int64_t>(od::SizeOf(node.Type("type")));
  const Shape input = WithRankAtLeast(node.shape(0), from < to ? 1 : 0, "input");
  if (from == to) return node.Set(0, input);
  node.Set(0, from > to ? Join(input, {from / to}) : Part(input, 0, input.rank() - 1));
}

}  // namespace

void RegisterCasts(od::Plugin& plugin) {
  plugin.Op("Cast(x: SrcT) -> (y: DstT) {SrcT: type; DstT: type; Truncate: bool = false}",
            {"Converts each element to another dtype.", CastShape, CastGradient});
  plugin.Op("Bitcast(input: T) -> (output: type) {T: type in [numeric]; type: type in [numeric]}",
            {"The same bytes as another dtype.", BitcastShape, NoGradient});
  plugin.Op("ToBool(input: T) -> (output: bool) {T: type}",
            {"Whether a scalar is not zero or empty, or another tensor has elements.", ScalarShape,
             NoGradient});
}

}  // namespace std_ops
