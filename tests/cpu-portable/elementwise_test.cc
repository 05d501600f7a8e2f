#include <cmath>

#include "table.h"

namespace opdock::testing {
namespace {

TEST(Unary, Results) {
  ExpectResults({
      {"Abs", {"int8[3] -3 4 -128"}, {"int8[3] 3 4 -128"}},
      {"Abs", {"half[2] -1.5 nan"}, {"half[2] 1.5 nan"}},
      {"Neg", {"complex64 1 -2"}, {"complex64 -1 2"}},
      {"Sign", {"[4] -7 0 0.1 nan"}, {"[4] -1 0 1 nan"}},
      {"Square", {"uint8[2] 3 17"}, {"uint8[2] 9 33"}},
      {"Reciprocal", {"[2] 4 0"}, {"[2] 0.25 inf"}},
      {"Inv", {"complex128 0 2"}, {"complex128 0 -0.5"}},
      {"Sqrt", {"[2] 9 -1"}, {"[2] 3 nan"}},
      {"Rsqrt", {"bfloat16 16"}, {"bfloat16 0.25"}},
      {"Floor", {"[2] -1.5 1.5"}, {"[2] -2 1"}},
      {"Ceil", {"[2] -1.5 1.5"}, {"[2] -1 2"}},
      {"Round", {"[4] 0.5 1.5 2.5 -2.6"}, {"[4] 0 2 2 -3"}},
      {"Rint", {"double[2] 3.5 -0.7"}, {"double[2] 4 -1"}},
      {"IsFinite", {"[3] 1 -inf nan"}, {"bool[3] 1 0 0"}},
      {"IsInf", {"[3] 1 -inf nan"}, {"bool[3] 0 1 0"}},
      {"IsNan", {"[3] 1 -inf nan"}, {"bool[3] 0 0 1"}},
      {"Exp", {"[2] 1 -inf"}, {"[2] 2.7182818 0"}},
      {"Expm1", {"float 1"}, {"float 1.7182818"}},
      {"Log", {"[2] 2 0"}, {"[2] 0.6931472 -inf"}},
      {"Log1p", {"float 1"}, {"float 0.6931472"}},
      {"Sin", {"float 0.5235988"}, {"float 0.5"}},
      {"Cos", {"float 1.0471976"}, {"float 0.5"}},
      {"Tanh", {"[2] 0.6931472 -100"}, {"[2] 0.6 -1"}},
      {"Erf", {"float 1"}, {"float 0.8427008"}},
      {"Sigmoid", {"[3] 1.0986123 -200 200"}, {"[3] 0.75 0 1"}},
      {"ReciprocalGrad", {"float 3", "float 2"}, {"float -18"}},
      {"InvGrad", {"complex64 1 1", "complex64 1 0"}, {"complex64 0 2"}},
      {"SqrtGrad", {"float 4", "float 2"}, {"float 0.25"}},
      {"RsqrtGrad", {"float 2", "float 3"}, {"float -12"}},
      {"TanhGrad", {"float 0.5", "float 4"}, {"float 3"}},
      {"SigmoidGrad", {"float 0.25", "float 16"}, {"float 3"}},
      {"TanhGrad", {"complex64 1 1", "complex64 1 0"}, {"complex64 1 -2"}},
      {"SigmoidGrad", {"complex64 1 1", "complex64 1 0"}, {"complex64 1 -1"}},
      {"SqrtGrad", {"[2] 0 0", "[2] 0 1"}, {"[2] 0 inf"}},
      {"RsqrtGrad", {"[2] inf inf", "[2] 0 1"}, {"[2] 0 -inf"}},
      {"ReciprocalGrad", {"[2] inf inf", "[2] 0 1"}, {"[2] 0 -inf"}},
  });
}

TEST(Activations, Results) {
  ExpectResults({
      {"Relu", {"[3] -1 2 nan"}, {"[3] 0 2 nan"}},
      {"ReluGrad", {"[3] 5 6 7", "[3] -1 0 1"}, {"[3] 0 0 7"}},
      {"Relu6", {"int32[3] -1 2 9"}, {"int32[3] 0 2 6"}},
      {"Relu6Grad", {"[3] 5 6 7", "[3] 0 3 6"}, {"[3] 0 6 0"}},
      {"LeakyRelu", {"[2] -2 2"}, {"[2] -6 2"}, {{"alpha", 3.0}}},
      {"LeakyReluGrad", {"[2] 5 5", "[2] -2 2"}, {"[2] 1 5"}},
      {"Elu", {"[2] -0.6931472 2"}, {"[2] -0.5 2"}},
      {"EluGrad", {"[2] 4 4", "[2] -0.75 2"}, {"[2] 1 4"}},
      {"Selu", {"[2] -inf 1"}, {"[2] -1.7580993 1.050701"}},
      {"SeluGrad", {"[2] 1 2", "[2] -1 1"}, {"[2] 0.7580993 2.101402"}},
      {"Softplus", {"[3] 0 200 -200"}, {"[3] 0.6931472 200 0"}},
      {"SoftplusGrad", {"[2] 4 4", "[2] 0 1.0986123"}, {"[2] 2 3"}},
      {"Softsign", {"[2] -3 1"}, {"[2] -0.75 0.5"}},
      {"SoftsignGrad", {"float 32", "float -3"}, {"float 2"}},
  });
}

TEST(Arithmetic, Results) {
  const char* dividends = "int32[5] 7 -7 7 -7 -2147483648";
  const char* divisors = "int32[5] 2 2 -2 -2 -1";
  ExpectResults({
      {"Add", {"[2,1] 10 20", "[3] 1 2 3"}, {"[2,3] 11 12 13 21 22 23"}},
      {"AddV2", {"[0,3]", "[3] 1 2 3"}, {"[0,3]"}},
      {"AddV2", {"int32 2147483647", "int32[1] 1"}, {"int32[1] -2147483648"}},
      {"Sub", {"uint8 1", "uint8[2] 1 2"}, {"uint8[2] 0 255"}},
      {"Mul", {"complex64 1 2", "complex64 3 4"}, {"complex64 -5 10"}},
      {"MulNoNan", {"[2] inf 2", "[2] 0 3"}, {"[2] 0 6"}},
      {"DivNoNan", {"[2] 1 6", "[2] 0 3"}, {"[2] 0 2"}},
      {"RealDiv", {"[2] 1 3", "[2] 0 2"}, {"[2] inf 1.5"}},
      {"Div", {dividends, divisors}, {"int32[5] 3 -3 -3 3 -2147483648"}},
      {"Mod", {dividends, divisors}, {"int32[5] 1 -1 1 -1 0"}},
      {"FloorDiv", {dividends, divisors}, {"int32[5] 3 -4 -4 3 -2147483648"}},
      {"FloorMod", {dividends, divisors}, {"int32[5] 1 1 -1 -1 0"}},
      {"FloorDiv", {"[2] 7 -7", "float 2"}, {"[2] 3 -4"}},
      {"FloorMod", {"[2] 7.5 -7.5", "float 2"}, {"[2] 1.5 0.5"}},
      {"Pow", {"int64[3] 3 -2 0", "int64[3] 39 3 0"}, {"int64[3] 4052555153018976267 -8 1"}},
      {"Pow", {"[2] 4 2", "[2] 0.5 -2"}, {"[2] 2 0.25"}},
      {"SquaredDifference", {"[2] 1 7", "float 4"}, {"[2] 9 9"}},
      {"Maximum", {"[3] 1 nan 3", "[3] 2 2 nan"}, {"[3] 2 nan nan"}},
      {"Minimum", {"[3] 1 nan 3", "[3] 2 2 nan"}, {"[3] 1 nan nan"}},
      {"AddN", {"[2] 1 2", "[2] 10 20", "[2] 100 200"}, {"[2] 111 222"}},
      {"AddN", {"bfloat16 256", "bfloat16 1", "bfloat16 1"}, {"bfloat16 258"}},
      {"BiasAdd", {"[2,2] 1 2 3 4", "[2] 10 20"}, {"[2,2] 11 22 13 24"}},
      {"BiasAdd",
       {"[1,2,2] 1 2 3 4", "[2] 10 20"},
       {"[1,2,2] 11 12 23 24"},
       {{"data_format", "NCHW"}}},
  });
}

TEST(Logic, Results) {
  ExpectResults({
      {"Equal", {"string[2] a b", "string b"}, {"bool[2] 0 1"}},
      {"Equal", {"[2] 1 2", "[3] 1 2 3"}, {"bool 0"}, {{"incompatible_shape_error", false}}},
      {"NotEqual", {"[2] nan 1", "[2] nan 1"}, {"bool[2] 1 0"}},
      {"Less", {"[3] 1 2 3", "float 2"}, {"bool[3] 1 0 0"}},
      {"LessEqual", {"int8[3] 1 2 3", "int8 2"}, {"bool[3] 1 1 0"}},
      {"Greater", {"half[3] 1 2 3", "half 2"}, {"bool[3] 0 0 1"}},
      {"GreaterEqual", {"uint64[3] 1 2 3", "uint64 2"}, {"bool[3] 0 1 1"}},
      {"LogicalAnd", {"bool[2,1] 0 1", "bool[2] 0 1"}, {"bool[2,2] 0 0 0 1"}},
      {"LogicalOr", {"bool[2,1] 0 1", "bool[2] 0 1"}, {"bool[2,2] 0 1 1 1"}},
      {"LogicalNot", {"bool[2] 0 1"}, {"bool[2] 1 0"}},
      {"Select", {"bool[2] 1 0", "[2,2] 1 2 3 4", "[2,2] 5 6 7 8"}, {"[2,2] 1 2 7 8"}},
      {"Select", {"bool 0", "[1] 1", "[1] 2"}, {"[1] 2"}},
      {"SelectV2", {"bool[2] 1 0", "string[2,1] a b", "string c"}, {"string[2,2] a c b c"}},
      {"Bucketize",
       {"[4] -1 0 5 10"},
       {"int32[4] 0 1 1 2"},
       {{"boundaries", std::vector<float>{0, 10}}}},
  });
}

TEST(Cast, Results) {
  ExpectResults({
      {"Cast",
       {"[4] 1.9 -1.9 1e20 nan"},
       {"int32[4] 1 -1 -2147483648 -2147483648"},
       {{"DstT", DType::kInt32}}},
      {"Cast", {"int32[2] -1 257"}, {"uint8[2] 255 1"}, {{"DstT", DType::kUInt8}}},
      {"Cast", {"double 1e19"}, {"uint64 1e19"}, {{"DstT", DType::kUInt64}}},
      {"Cast", {"[3] 0 0.1 nan"}, {"bool[3] 0 1 1"}, {{"DstT", DType::kBool}}},
      {"Cast", {"complex64 3 4"}, {"half 3"}, {{"DstT", DType::kFloat16}}},
      {"Cast", {"bool 1"}, {"complex128 1 0"}, {{"DstT", DType::kComplex128}}},
      {"Cast", {"float 259"}, {"bfloat16 260"}, {{"DstT", DType::kBFloat16}}},
      {"Cast", {"float 259"}, {"bfloat16 258"}, {{"DstT", DType::kBFloat16}, {"Truncate", true}}},
  });
}

TEST(Elementwise, Refusals) {
  ExpectRefusals({
      {"AddV2", {"[2] 1 2", "[3] 1 2 3"}, "do not broadcast"},
      {"Equal", {"[2] 1 2", "[3] 1 2 3"}, "do not broadcast"},
      {"Div", {"int32 1", "int32 0"}, "division by zero"},
      {"FloorDiv", {"uint8 1", "uint8[2] 1 0"}, "division by zero"},
      {"FloorMod", {"int64 1", "int64 0"}, "division by zero"},
      {"Pow", {"int32 2", "int32 -1"}, "negative power"},
      {"ReluGrad", {"[2] 1 2", "[1] 1"}, "must have shape [2]"},
      {"AddN", {"[2] 1 2", "[2] 1 2", "[1] 1"}, "must have shape [2]"},
      {"BiasAdd", {"[1,2] 1 2", "[1] 1"}, "bias must have shape [2]"},
      {"BiasAdd", {"[1] 1", "[1] 1"}, "at least rank 2"},
      {"Select", {"bool[3] 1 0 1", "[2,1] 1 2", "[2,1] 1 2"}, "condition"},
      {"Select", {"bool 1", "[1] 1", "[2] 1 2"}, "e must have shape [1]"},
      {"Bucketize", {"float 1"}, "sorted", {{"boundaries", std::vector<float>{1, 0}}}},
  });
}

TEST(Elementwise, AnInputListedTwiceIsNotOverwritten) {
  Bench bench;
  const Output x = bench.graph().Add("Neg", {bench.Variable("[2] 1 2")});
  ExpectTensors(bench.Run("AddN", {x, x, x}), {"[2] -3 -6"});
}

// Rows longer than the block that spells a repeated element out, and chunks that end inside rows.
TEST(Elementwise, BroadcastsAcrossBlocksAndChunks) {
  const Tensor x = Random(DType::kFloat64, {7, 1, 1201}, 1);
  const Tensor y = Random(DType::kFloat64, {1, 19, 1}, 2);
  std::vector<double> wanted;
  for (int i = 0; i < 7; ++i) {
    for (const double subtrahend : y.values<double>()) {
      for (const double value : x.values<double>().subspan(i * 1201, 1201))
        wanted.push_back(value - subtrahend);
    }
  }
  EXPECT_TRUE(Same(RunOp("Sub", {x, y})[0], Tensor::Of({7, 19, 1201}, wanted)));
}

}  // namespace
}  // namespace opdock::testing
