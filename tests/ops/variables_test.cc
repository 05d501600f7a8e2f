#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Variables, ResourcesHaveValueSemantics) {
  const Attrs floats = {{"dtype", DType::kFloat32}};
  Bench bench;
  const Output v = bench.Variable("VarHandleOp", "{{1},{2}}");
  const std::vector<Tensor> before = bench.Run("ReadVariableOp", {v}, {}, floats);
  bench.Run("AssignAddVariableOp", {v}, {"{{10},{20}}"});
  bench.Run("AssignSubVariableOp", {v}, {"{{1},{1}}"});
  bench.Run("ResourceScatterAdd", {v}, {"int32:{0}", "{{5}}"});
  bench.Run("ResourceScatterSub", {v}, {"int32:1", "{2}"});
  ExpectTensors(bench.Run("ResourceGather", {v}, {"int32:{1,0}"}, floats), {"{{19},{15}}"});
  ExpectTensors(bench.Run("VariableShape", {v}), {"int32:{2,1}"});
  ExpectTensors(before, {"{{1},{2}}"});
  EXPECT_TRUE(
      Refuses("int32", [&] { bench.Run("AssignAddVariableOp", {v}, {"int32:{{1},{1}}"}); }));

  bench.Run("DestroyResourceOp", {v});
  ExpectTensors(bench.Run("VarIsInitializedOp", {v}), {"false"});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {v.operation().name()},
                    [&] { bench.Run("ReadVariableOp", {v}, {}, floats); }));
  EXPECT_TRUE(Fails(Code::kNotFound, {v.operation().name()}, [&] {
    bench.Run("DestroyResourceOp", {v}, {}, {{"ignore_lookup_error", false}});
  }));
}

}  // namespace
}  // namespace opdock::testing
