// The 8-bit floats and the 4-bit integers.

#include <opdock/plugin/narrow.hpp>

#include <cmath>

#include "building.h"

namespace opdock::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;

Tensor Cast(const Tensor& x, DType dtype) { return RunOp("Cast", {x}, {{"DstT", dtype}})[0]; }

std::vector<int> BytesOf(const Tensor& tensor) {
  std::vector<int> bytes;
  for (const std::byte byte : tensor.bytes()) bytes.push_back(std::to_integer<int>(byte));
  return bytes;
}

// The bytes are TensorFlow's.
TEST(NarrowTypes, CastRoundsAndOverflowsAsTensorFlowDoes) {
  const Tensor x = Floats({-9, -1, 17, 700});
  EXPECT_THAT(BytesOf(Cast(x, kFloat8E5M2)), ElementsAre(0xc8, 0xbc, 0x4c, 0x61));
  EXPECT_THAT(BytesOf(Cast(x, kFloat8E4M3FN)), ElementsAre(0xd1, 0xb8, 0x58, 0x7f));
  EXPECT_THAT(BytesOf(Cast(Cast(x, kInt32), kInt4)), ElementsAre(7, 15, 1, 12));
  EXPECT_THAT(ToDoubles(Cast(Cast(x, kInt4), kInt8)), ElementsAre(7, -1, 1, -4));
  EXPECT_THAT(ToDoubles(Cast(Cast(x, kUInt4), kFloat16)), ElementsAre(7, 15, 1, 12));
}

TEST(NarrowTypes, EveryFloatComesBackAndTiesGoToEven) {
  for (const auto& [dtype, largest] : {std::pair(OD_FLOAT8_E5M2, 57344),
                                       {OD_FLOAT8_E4M3FN, 448},
                                       {OD_FLOAT8_E4M3FNUZ, 240},
                                       {OD_FLOAT8_E4M3B11FNUZ, 30},
                                       {OD_FLOAT8_E5M2FNUZ, 57344}}) {
    for (int bits = 0; bits < 256; ++bits) {
      const float value = od::Widen(dtype, bits);
      if (std::isnan(value)) continue;
      EXPECT_EQ(od::Narrow(dtype, value), bits);
      if (std::abs(value) >= static_cast<float>(largest)) continue;
      EXPECT_EQ(od::Narrow(dtype, (value + od::Widen(dtype, bits + 1)) / 2), bits + bits % 2);
    }
    EXPECT_EQ(od::Widen(dtype, od::Narrow(dtype, largest)), largest);
    EXPECT_FALSE(std::isfinite(od::Widen(dtype, od::Narrow(dtype, largest * 1.2))));
    EXPECT_TRUE(std::isnan(od::Widen(dtype, od::Narrow(dtype, NAN))));
  }
}

TEST(NarrowTypes, GraphDefsHoldThemAndPlainOpsMoveThem) {
  Graph read(Portable());
  read.Import(R"(
    node { name: 'f' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT8_E4M3FN } }
      attr { key: 'value' value { tensor { dtype: DT_FLOAT8_E4M3FN tensor_shape { dim { size: 2 } }
                                           float8_val: '\270' } } } }
    node { name: 'i' op: 'Const' attr { key: 'dtype' value { type: DT_INT4 } }
      attr { key: 'value' value { tensor { dtype: DT_INT4 tensor_shape { dim { size: 2 } }
                                           int_val: [-8, 7] } } } })",
              {GraphFormat::kText});
  Graph graph(Portable());
  graph.Import(read.Export());
  EXPECT_THAT(ToDoubles(Cast(Evaluate(graph, graph.GetOutput("f")), kFloat32)),
              ElementsAre(-1, -1));
  const Output picked = graph.Add(
      "GatherV2", {graph.GetOutput("i"), graph.Constant(Tensor::Of<int32_t>({3}, {1, 0, 0})),
                   Scalar(graph, 0)});
  EXPECT_THAT(ToDoubles(Cast(Evaluate(graph, picked), kFloat32)), ElementsAre(7, -8, -8));
}

}  // namespace
}  // namespace opdock::testing
