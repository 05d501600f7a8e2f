#include <limits>

#include "cpu-onednn/comparison.h"
#include "ops/optimizers_harness.h"

namespace opdock::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;

void ExpectAgreement(const Update& update) {
  SCOPED_TRACE(update.family.name + update.state[0].shape().ToString());
  const std::vector<Tensor> wanted = UpdateRun(update).Step().Step().State();
  for (const Mode& mode : std::span(Modes()).last(3)) {
    UpdateRun run(update, mode.runtime);
    EXPECT_EQ(run.Plugin(), "cpu-onednn");
    const std::vector<Tensor> got = run.Step().Step().State();
    EXPECT_TRUE(AllNear(got, wanted, 1e-5)) << mode.name;
    EXPECT_TRUE(AllSame(UpdateRun(update, mode.single_threaded).Step().Step().State(), got))
        << mode.name;
  }
}

TEST(TunedOptimizers, DenseRulesAgree) {
  for (const update::Family& family : AllFamilies()) {
    ExpectAgreement(RandomUpdate(family, kFloat, {33'003}));
    Update other = RandomUpdate(family, kFloat, {3, 7});
    other.flip_option = family.option != nullptr;
    other.on_refs = (family.traits & update::kResourceOnly) == 0;
    other.scalars["lr_power"] = -0.75;
    other.scalars["l1"] = 0;
    ExpectAgreement(other);
  }
}

TEST(TunedOptimizers, SparseRulesAgreeOnDuplicates) {
  for (const update::Family& family : AllFamilies()) {
    if (!IsSparse(family)) continue;
    for (const auto& [steps, width] : {std::pair{4000, 1}, {1000, 35}}) {
      Update update = RandomUpdate(family, kFloat, {steps / 2, width});
      update.indices = Random(DType::kInt64, {steps}, 9, 0, steps / 2.0);
      update.gradient = Floats({steps, width});
      ExpectAgreement(update);
    }
  }
}

TEST(TunedOptimizers, ZerosInfinitiesAndNaNsAgree) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  for (const update::Family& family : AllFamilies()) {
    Update update{.family = family, .gradient = Tensor::Of<float>({4}, {0, kNaN, 1, 1})};
    update.state.assign(Words(family.state).size(), Tensor::Of<float>({4}, {0, 1, kInfinity, 0}));
    update.state[0] = Floats({4});
    update.scalars["l2"] = 0;
    ExpectAgreement(update);
  }
}

TEST(TunedOptimizers, AnElementsPlaceDoesNotMatter) {
  for (const update::Family& family : AllFamilies()) {
    const Update whole = RandomUpdate(family, kFloat, {64});
    const auto tail = [](const Tensor& x) { return Tensor::Of({13}, x.values<float>().last(13)); };
    Update part = whole;
    part.gradient = tail(whole.gradient);
    for (Tensor& slot : part.state) slot = tail(slot);
    std::vector<Tensor> wanted = UpdateRun(whole, Tuned()).Step().State();
    for (Tensor& slot : wanted) slot = tail(slot);
    EXPECT_TRUE(AllSame(UpdateRun(part, Tuned()).Step().State(), wanted)) << family.name;
  }
}

TEST(TunedOptimizers, TheCallersDenormalsSurvive) {
  UpdateRun(RandomUpdate(FamilyNamed("Adam"), kFloat, {8}), Tuned()).Step();
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  EXPECT_GT(smallest_normal / 2, 0);
}

}  // namespace
}  // namespace opdock::testing
