// Static shapes. In a row, -1 is an unknown size and "?" an unknown rank.
#include <variant>

#include "std-ops/literals.h"

namespace opdock::testing {
namespace {

// A variable, by the op that makes it.
struct Var {
  const char* op;
  Shape shape;
};

// A placeholder of this shape, a constant or a variable.
struct Arg {
  Arg(std::initializer_list<int64_t> dims) : source(Shape(dims)) {}
  Arg(Shape shape, DType dtype = DType::kFloat32) : source(std::move(shape)), dtype(dtype) {}
  Arg(Tensor value) : source(std::move(value)) {}
  Arg(Var variable) : source(std::move(variable)) {}

  Output AddTo(Graph& graph) const {
    if (const auto* shape = std::get_if<Shape>(&source)) return Placeholder(graph, dtype, *shape);
    if (const auto* value = std::get_if<Tensor>(&source)) return graph.Constant(*value);
    const Var& variable = std::get<Var>(source);
    return graph.Add(variable.op, {}, {{"dtype", dtype}, {"shape", variable.shape}});
  }

  std::variant<Shape, Tensor, Var> source;
  DType dtype = DType::kFloat32;
};

Arg Any() { return {Shape::Unknown()}; }
Arg Scalar() { return {Shape()}; }
Arg IntsOf(const Shape& shape) { return {shape, DType::kInt32}; }
Arg Strings(const Shape& shape) { return {shape, DType::kString}; }
Arg Ref(const Shape& shape) { return Var{"VariableV2", shape}; }
Arg Handle(const Shape& shape) { return Var{"VarHandleOp", shape}; }

struct Row {
  std::string op;
  std::vector<Arg> args;
  std::string wanted;  // the outputs' shapes, or words from the refusal
  Attrs attrs;
};

void PrintTo(const Row& row, std::ostream* out) { *out << row.op << " " << row.wanted; }

std::string OutputShapes(const Row& row) {
  Graph graph(Portable());
  std::vector<Output> inputs;
  inputs.reserve(row.args.size());
  for (const Arg& arg : row.args) inputs.push_back(arg.AddTo(graph));
  std::string shapes;
  for (const Output& output : graph.Add(row.op, inputs, row.attrs).outputs()) {
    shapes += (shapes.empty() ? "" : " ") + output.shape().ToString();
  }
  return shapes;
}

std::vector<Row> MathRows() {
  const Attrs lenient = {{"incompatible_shape_error", false}};
  return {
      {"Exp", {{2, -1}}, "[2,?]"},
      {"AddV2", {{5, 1, 3}, {2, 1}}, "[5,2,3]"},
      {"Mul", {{-1, -1, 1}, {4, 1, -1}}, "[4,?,?]"},
      {"Less", {Any(), {3}}, "?"},
      {"Equal", {{2}, {3}}, "[]", lenient},
      {"Equal", {{2}, {-1}}, "?", lenient},
      {"AddN", {{-1, 3}, Any(), {2, -1}}, "[2,3]"},
      {"Select", {{{4}, DType::kBool}, {-1, 3}, Any()}, "[4,3]"},
      {"BiasAdd", {{2, -1, 5, 5}, {6}}, "[2,6,5,5]", {{"data_format", "NCHW"}}},
      {"BroadcastArgs", {Ints({2, 1}), IntsOf({3})}, "[3]"},
      {"BiasAddGrad", {Any()}, "[?]"},
      {"SoftmaxCrossEntropyWithLogits", {{-1, 3}, {4, 3}}, "[4] [4,3]"},
      {"SparseSoftmaxCrossEntropyWithLogits", {{-1, 3}, IntsOf({4})}, "[4] [4,3]"},
      {"Sum", {{-1, 2, 6}, Ints({-1, 0})}, "[2]"},
      {"Mean", {{-1, 2, 6}, Int(0)}, "[1,2,6]", {{"keep_dims", true}}},
      {"Max", {{2, 6}, IntsOf({1})}, "[?,?]", {{"keep_dims", true}}},
      {"ArgMax", {{-1, 2, 6}, Int(1)}, "[?,6]"},
      {"MatMul", {{2, 3}, Any()}, "[3,?]", {{"transpose_a", true}}},
      {"BatchMatMulV2", {{5, 1, 3, 2}, {-1, 2, 6}}, "[5,?,3,6]"},
      {"Conv2D", {{-1, 26, -1, 4}, {3, 2, 2, 6}}, "[?,13,?,6]", Conv(2, "SAME")},
      {"Conv2D",
       {{1, 9, 9, 2}, {3, 3, 2, 6}},
       "[1,5,7,6]",
       With(Conv(1, "VALID"), {{"dilations", List{1, 2, 1, 1}}})},
      {"DepthwiseConv2dNative", {Any(), {3, 2, 2, 6}}, "[?,?,?,12]", Conv(3, "VALID")},
      {"Conv2DBackpropInput", {Ints({1, 5, 5, 2}), Any(), Any()}, "[1,5,5,2]", Conv(1, "SAME")},
      {"MaxPool", {{2, 7, 8, 3}}, "[2,3,3,3]", Pool(3, 2, "VALID")},
      {"AvgPoolGrad", {IntsOf(Shape::Unknown()), Any()}, "[?,?,?,?]", Pool(3, 2, "SAME")},
      {"FusedBatchNormV3", {{2, 4, 4, -1}, {3}, {3}, {0}, {0}}, "[2,4,4,3] [3] [3] [3] [3] ?"},
  };
}

std::vector<Row> ArrayRows() {
  const Attrs python = {{"ellipsis_mask", 1}, {"new_axis_mask", 2}, {"shrink_axis_mask", 8}};
  return {
      {"ShapeN", {{2, -1}, Any()}, "[2] [?]"},
      {"Reshape", {{2, 5, 3}, Ints({-1, 3})}, "[10,3]"},
      {"Reshape", {{-1, 5, 3}, Ints({-1, 15})}, "[?,15]"},
      {"Reshape", {Any(), IntsOf({3})}, "[?,?,?]"},
      {"ExpandDims", {{-1, 7}, Int(-1)}, "[?,7,1]"},
      {"Squeeze", {{1, 2, 1}}, "[2]"},
      {"Squeeze", {{1, -1}}, "?"},
      {"Squeeze", {{1, -1}}, "[1]", {{"squeeze_dims", List{-1}}}},
      {"Transpose", {{-1, 7, 2}, Ints({2, 0, 1})}, "[2,?,7]"},
      {"BroadcastTo", {{3, 1}, IntsOf({3})}, "[?,3,?]"},
      {"Tile", {{6, -1}, Ints({2, 5})}, "[12,?]"},
      {"ConcatV2", {{-1, 3}, {2, 4}, Int(1)}, "[2,7]"},
      {"Concat", {Int(0), {2, 4}, Any()}, "[?,4]"},
      {"Split", {Int(1), {-1, 8}}, "[?,4] [?,4]", {{"num_split", 2}}},
      {"SplitV", {{2, 8}, Ints({-1, 3}), Int(-1)}, "[2,5] [2,3]", {{"num_split", 2}}},
      {"Pack", {{-1, 3}, {2, -1}}, "[2,3,2]", {{"axis", -1}}},
      {"Unpack", {{-1, 2}}, "[?] [?]", {{"num", 2}, {"axis", 1}}},
      {"Slice", {{-1, 7, 4}, Ints({0, 1, 1}), Ints({-1, 2, -1})}, "[?,2,3]"},
      {"StridedSlice",
       {{-1, 2, 9, 4}, Ints({0, 0, 8, -1}), Ints({0, 0, 0, 0}), Ints({1, 1, -3, 1})},
       "[?,2,1,3]",
       python},
      {"Slice", {Ints({1, 2}), Ints({1}), Ints({4})}, "[4]"},
      {"Pad", {{-1, 7}, Ints({2, 2}, {1, 1, 2, 4})}, "[?,13]"},
      {"GatherV2", {{-1, 7, 2}, IntsOf({6, -1}), Int(1)}, "[?,6,?,2]"},
      {"GatherV2", {{4, 7, 2}, IntsOf({4, 5}), Int(1)}, "[4,5,2]", {{"batch_dims", 1}}},
      {"UnsortedSegmentSum", {{4, 5, 2}, IntsOf({4, -1}), Int(3)}, "[3,2]"},
      {"SparseSegmentMean", {{4, 2}, IntsOf({5}), IntsOf({5})}, "[?,2]"},
      {"DynamicStitch", {Ints({0, 4}), Int(1), {2, -1}, {3}}, "[5,3]", {{"N", 2}}},
      {"Unique", {{5}}, "[?] [5]"},
      {"Fill", {Longs({5, 0}), Scalar()}, "[5,0]"},
      {"Range", {Int(7), Int(0), Int(-3)}, "[3]"},
      {"Range", {Tensor::Scalar(0.F), Tensor::Scalar(1.F), Tensor::Scalar(0.3F)}, "[4]"},
      {"OneHot", {IntsOf({2, -1}), Int(5), Scalar(), Scalar()}, "[2,5,?]", {{"axis", 1}}},
      {"RandomUniform", {Ints({2, 3})}, "[2,3]", {{"dtype", DType::kFloat32}}},
  };
}

std::vector<Row> StateRows() {
  const Attrs floats = {{"dtype", DType::kFloat32}};
  const Tensor slices = Tensor::Strings({3}, {"4 6 1,2:-", "", "4 x"});
  return {
      {"Variable", {}, "?", With(floats, {{"shape", Shape()}})},
      {"VariableV2", {}, "[]", With(floats, {{"shape", Shape()}})},
      {"Assign", {Ref({3}), {2}}, "[2]", {{"validate_shape", false}}},
      {"ReadVariableOp", {Handle({2, -1})}, "[2,?]", floats},
      {"ResourceGather", {Handle({9, 4}), IntsOf({-1})}, "[?,4]", floats},
      {"ScatterAdd", {Ref({9, 4}), IntsOf({2}), Scalar()}, "[9,4]"},
      {"ApplyMomentum", {Ref({-1, 3}), Ref({-1, -1}), Scalar(), {4, -1}, Scalar()}, "[4,3]"},
      {"SparseApplyAdagrad", {Ref({9, -1}), Ref({9, -1}), Scalar(), {2, 3}, IntsOf({2})}, "[9,3]"},
      {"SdcaFprint", {Strings({5})}, "[5,2]"},
      {"StringJoin", {Strings({}), Strings({2})}, "[2]"},
      {"GenerateVocabRemapping",
       {Strings({}), Strings({})},
       "[7] []",
       {{"new_vocab_offset", 0}, {"num_new_vocab", 7}}},
      {"RestoreV2",
       {Strings({}), Strings({3}), slices},
       "[2,6] ? ?",
       {{"dtypes", std::vector(3, DType::kFloat32)}}},
      {"Switch", {{2, 3}, Tensor::Scalar(true)}, "[2,3] [2,3]"},
      {"Merge", {{2, 3}, {4, 3}}, "[?,3] []"},
      {"Merge", {{2, 3}, Any()}, "? []"},
      {"Enter", {{2}}, "?", {{"frame_name", "loop"}}},
      {"Enter", {{2}}, "[2]", {{"frame_name", "loop"}, {"is_constant", true}}},
      {"PlaceholderWithDefault", {{2}}, "[?]", {{"shape", Shape{-1}}}},
  };
}

std::vector<Row> RefusedRows() {
  constexpr int64_t kHuge = int64_t{1} << 62;
  return {
      {"AddV2", {{3, 5}, {6, 5}}, "do not broadcast"},
      {"AddN", {{3}, {4}}, "[3] and [4]"},
      {"BiasAdd", {{2, 3}, {4}}, "3 and 4"},
      {"MatMul", {{3, 5}, {6, 5}}, "inner sizes"},
      {"MatMul", {{3}, Any()}, "rank 2"},
      {"Sum", {{3, 5}, Int(2)}, "axis 2"},
      {"Conv2D", {{1, 5, 5, 3}, {2, 2, 2, 4}}, "3 channels", Conv(1, "SAME")},
      {"AvgPool", {{1, 5, 5, 3}}, "does not fit", Pool(6, 2, "VALID")},
      {"AvgPool", {{1, 5, 5, 3}}, "strides", Pool(2, 0, "VALID")},
      {"Reshape", {{3, 5}, Ints({4, -1})}, "15 elements"},
      {"Reshape", {Any(), Longs({kHuge, kHuge})}, "too large"},
      {"Squeeze", {{2}}, "axis 0", {{"squeeze_dims", List{0}}}},
      {"Transpose", {{2, 3}, Ints({0, 2})}, "axis 2"},
      {"Tile", {{2, 3}, Ints({2})}, "multiples"},
      {"BroadcastTo", {{2, 3}, Ints({3})}, "cannot broadcast"},
      {"ConcatV2", {{3, 5}, {6, 5}, Int(1)}, "[3,?] and [6,?]"},
      {"ConcatV2", {{kHuge}, {kHuge}, Int(0)}, "too large"},
      {"Split", {Int(0), {5}}, "2 equal parts", {{"num_split", 2}}},
      {"SplitV", {{5}, Ints({2, 2}), Int(0)}, "add up", {{"num_split", 2}}},
      {"Slice", {{5}, Ints({6}), Ints({-1})}, "does not fit"},
      {"StridedSlice", {{5}, Ints({0}), Ints({2}), Ints({0})}, "strides[0]"},
      {"Pad", {{5}, Ints({1, 2}, {-1, 0})}, "negative"},
      {"GatherV2", {{4, 7}, IntsOf({4}), Int(0)}, "batch_dims", {{"batch_dims", 1}}},
      {"Fill", {Ints({2, -1}), Scalar()}, "negative"},
      {"Range", {Int(0), Int(3), Int(0)}, "delta"},
      {"Assign", {Ref({3}), {2}}, "[3] and [2]"},
      {"ReadVariableOp", {Handle({2})}, "holds float", {{"dtype", DType::kInt32}}},
      {"ResourceApplyGradientDescent", {Handle({2}), {1}, {2}}, "alpha"},
      {"ResourceApplyAdagrad", {Handle({2}), Handle({3}), Scalar(), {2}}, "var and accum"},
      {"SparseApplyAdagrad", {Ref({9}), Ref({9}), Scalar(), {2}, IntsOf({3})}, "indices"},
      {"SaveV2", {Strings({}), Strings({2}), Strings({2}), {1}}, "tensor_names"},
  };
}

class ShapeTest : public ::testing::TestWithParam<Row> {};
TEST_P(ShapeTest, IsInferred) { EXPECT_EQ(OutputShapes(GetParam()), GetParam().wanted); }
INSTANTIATE_TEST_SUITE_P(Math, ShapeTest, ::testing::ValuesIn(MathRows()), RowName<Row>);
INSTANTIATE_TEST_SUITE_P(Array, ShapeTest, ::testing::ValuesIn(ArrayRows()), RowName<Row>);
INSTANTIATE_TEST_SUITE_P(State, ShapeTest, ::testing::ValuesIn(StateRows()), RowName<Row>);

class WrongShapeTest : public ::testing::TestWithParam<Row> {};
TEST_P(WrongShapeTest, IsRefused) {
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {GetParam().wanted}, [] { OutputShapes(GetParam()); }));
}
INSTANTIATE_TEST_SUITE_P(Ops, WrongShapeTest, ::testing::ValuesIn(RefusedRows()), RowName<Row>);

TEST(StaticValues, FlowInPart) {
  Graph graph(Portable());
  const auto constant = [&](const Tensor& value) { return graph.Constant(value); };
  const auto spelled = [&](Output sizes) {
    return graph.Add("Fill", {sizes, constant(Int(0))}).output(0).shape().ToString();
  };
  const Output shape = graph.Add("Shape", {Placeholder(graph, DType::kFloat32, {5, -1, 3})});
  const Output known = Placeholder(graph, DType::kFloat32, {4, 2});
  const Output one = constant(Ints({1}));
  const Output first =
      graph.Add("StridedSlice", {shape, constant(Ints({0})), one, one}, {{"shrink_axis_mask", 1}});
  const Output unknown = Placeholder(graph, DType::kInt32, {});

  EXPECT_EQ(spelled(graph.Add("Identity", {shape})), "[5,?,3]");
  EXPECT_EQ(spelled(graph.Add("Cast", {shape}, {{"DstT", DType::kInt64}})), "[5,?,3]");
  EXPECT_EQ(spelled(graph.Add("Slice", {shape, one, constant(Ints({-1}))})), "[?,3]");
  EXPECT_EQ(spelled(graph.Add("ConcatV2", {shape, one, constant(Int(0))})), "[5,?,3,1]");
  EXPECT_EQ(spelled(graph.Add(
                "Pack", {first, unknown, graph.Add("Size", {known}), graph.Add("Rank", {known})})),
            "[5,?,8,2]");
  EXPECT_EQ(spelled(graph.Add("PlaceholderWithDefault", {one}, {{"shape", Shape{1}}})), "[?]");
}

TEST(StandardOps, EachHasASummary) {
  for (const OpInfo& op : Portable().Ops()) {
    EXPECT_TRUE(op.summary.ends_with('.')) << op.signature.name;
  }
}

}  // namespace
}  // namespace opdock::testing
