#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, AFunctionGetsItsPlaceholdersFromEachCall) {
  const AttrDefinition type{"T", AttrDefinition::Placeholder{"U"}};
  graph_->library.Add(std::make_shared<FunctionDefinition>(
      FunctionDefinition{.signature = Signature::Parse("Flip(x: U) -> (y: U) {U: type}"),
                         .nodes = {{.name = "neg", .op = "Neg", .inputs = {"x"}, .attrs = {type}}},
                         .results = {{"y", "neg:y:0"}}}));
  for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
    const ValueInfo argument{.dtype = dtype};
    const auto body = graph_->library.Instantiate({"Flip", {}}, {&argument, 1});
    EXPECT_EQ(body->results.at(0).info().dtype, dtype);
  }
  EXPECT_THROW(type.Evaluate(), Error);
}

TEST(Keys, TellApartWhatPrintsAlike) {
  EXPECT_EQ(KeyOf(Tensor::Scalar(1.0F)), KeyOf(Tensor::Scalar(1.0F)));
  EXPECT_NE(KeyOf(Tensor::Scalar(1.0F)), KeyOf(Tensor::Scalar(2.0F)));
  EXPECT_NE(KeyOf(std::vector<std::string>{"a','b"}), KeyOf(std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(KeyOf(std::vector<int64_t>()), KeyOf(std::vector<DType>()));
}

}  // namespace
}  // namespace opdock::internal
