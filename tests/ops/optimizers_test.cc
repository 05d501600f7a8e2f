#include <cmath>

#include "ops/backends.h"
#include "ops/optimizers_harness.h"

namespace opdock::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;

// What TensorFlow 2.19 makes of the state 1.5, 0.125, 0.625, 0.875 and the gradient -0.75.
struct Recorded {
  const char* rule;
  bool flip_option;
  std::vector<double> state;
};
const std::vector<Recorded> kRecorded = {
    {"GradientDescent", false, {1.875}},
    {"ProximalGradientDescent", false, {1.45}},
    {"Adadelta", false, {1.770868, 0.234375, 0.7622283}},
    {"Adagrad", false, {1.726133, 0.6875}},
    {"Adagrad", true, {2.03033, 0.125}},
    {"AdagradV2", false, {1.696509, 0.6875}},
    {"AdagradV2", true, {1.891806, 0.125}},
    {"ProximalAdagrad", false, {1.467249, 0.6875}},
    {"AdagradDA", false, {0.04267013, -0.625, 1.1875}},
    {"FtrlV2", false, {0.4873291, 0.6875, -2.228617}},
    {"FtrlV2", true, {0.05296197, 0.6875, -0.08840424}},
    {"Ftrl", false, {0.661076, 0.6875, -2.978617}},
    {"Ftrl", true, {0.2267088, 0.6875, -0.2759042}},
    {"Momentum", false, {1.671875, -0.6875}},
    {"Momentum", true, {1.773438, -0.6875}},
    {"KerasMomentum", false, {1.75, 0.25}},
    {"KerasMomentum", true, {1.8125, 0.25}},
    {"Adam", false, {1.525738, -0.09375, 0.6171875}},
    {"Adam", true, {1.57078, -0.09375, 0.6171875}},
    {"AdamWithAmsgrad", false, {1.522102, -0.09375, 0.6171875, 0.875}},
    {"AdaMax", false, {1.553571, -0.09375, 0.75}},
    {"RMSProp", false, {1.500272, 0.234375, -0.0002716184}},
    {"CenteredRMSProp", false, {1.282619, -0.09375, 0.609375, 0.2173813}},
    {"AddSign", false, {1.734375, -0.09375}},
    {"PowerSign", false, {1.772811, -0.09375}},
};

TEST(Optimizers, EveryFormAndTypeTakesTheRecordedStep) {
  const std::vector<std::tuple<DType, uint32_t, double>> types = {
      {kFloat, 0, 1e-6},
      {DType::kFloat64, 0, 1e-6},
      {DType::kFloat16, update::kHalf, 5e-4},
      {DType::kBFloat16, update::kBFloat16, 4e-3},
      {DType::kComplex64, update::kComplex, 1e-6},
      {DType::kComplex128, update::kComplex, 1e-6}};
  for (const Recorded& recorded : kRecorded) {
    const update::Family family = FamilyNamed(recorded.rule);
    for (const auto& [dtype, trait, tolerance] : types) {
      if ((family.traits & trait) != trait) continue;
      Update update{.family = family,
                    .gradient = FromDoubles(dtype, {1}, {-0.75, 0}),
                    .flip_option = recorded.flip_option};
      std::vector<Tensor> wanted;
      for (const double start : {1.5, 0.125, 0.625, 0.875}) {
        if (wanted.size() == recorded.state.size()) break;
        update.state.push_back(FromDoubles(dtype, {1}, {start, 0}));
        wanted.push_back(FromDoubles(dtype, {1}, {recorded.state[wanted.size()], 0}));
      }
      for (const bool on_refs : {false, true}) {
        for (const bool sparse : {false, true}) {
          if (on_refs && (family.traits & update::kResourceOnly) != 0) continue;
          if (sparse && !IsSparse(family)) continue;
          update.on_refs = on_refs;
          update.indices = sparse ? Tensor::Of<int32_t>({1}, {0}) : Tensor();
          for (const Backend& backend : Backends()) {
            EXPECT_TRUE(
                AllNear(UpdateRun(update, backend.runtime).Step().State(), wanted, tolerance))
                << family.name << " " << NameOf(dtype) << " refs " << on_refs << " sparse "
                << sparse << " on " << backend.name;
          }
        }
      }
    }
  }
}

// Two steps on each device. With `indices`, the update is sparse.
void ExpectDevicesAgree(const update::Family& family, DType dtype, const Shape& shape,
                        const Tensor& indices = {}) {
  SCOPED_TRACE(family.name + (" " + std::string(NameOf(dtype))) + shape.ToString());
  Update update = RandomUpdate(family, dtype, shape);
  update.flip_option = family.option != nullptr && shape.rank() == 2;
  update.scalars["lr_power"] = -0.25;
  update.indices = indices;
  std::vector<int64_t> rows = shape.dims();
  if (indices) rows[0] = indices.size();
  update.gradient = Random(dtype, rows, 9, -0.5, 0.5);
  const std::vector<Tensor> wanted = UpdateRun(update).Step().Step().State();
  for (const Backend& backend : Backends()) {
    if (!backend.is_device) continue;
    UpdateRun run(update, backend.runtime);
    EXPECT_TRUE(backend.plugin != "cuda" || run.Plugin() == "cuda");
    EXPECT_TRUE(AllNear(run.Step().Step().State(), wanted, ToleranceBetweenBackends(dtype)))
        << backend.name;
  }
}

TEST(Optimizers, DevicesAgreeOnEveryRuleAndType) {
  for (const update::Family& family : AllFamilies()) {
    for (const DType dtype : {kFloat, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
      if (SizeOf(dtype) == 2 && (family.traits & update::kHalf) == 0) continue;
      ExpectDevicesAgree(family, dtype, {1027});
      ExpectDevicesAgree(family, dtype, {3, 4});
      if (!IsSparse(family)) continue;
      ExpectDevicesAgree(family, dtype, {9, 5}, Tensor::Of<int32_t>({6}, {7, 2, 7, 0, 2, 7}));
      ExpectDevicesAgree(family, dtype, {9}, Tensor::Of<int64_t>({1}, {8}));
    }
  }
  // More elements, and more indices, than one pass of a GPU's grid takes.
  ExpectDevicesAgree(FamilyNamed("GradientDescent"), kFloat, {8400003});
  ExpectDevicesAgree(FamilyNamed("Momentum"), DType::kFloat64, {700, 3},
                     Random(DType::kInt32, {9000}, 1, 0, 700));
}

TEST(Optimizers, EachDuplicateIndexIsAStepOfItsOwn) {
  constexpr int64_t kRows = 50;
  constexpr int64_t kSteps = 40'000;
  Update update = RandomUpdate(FamilyNamed("Momentum"), DType::kFloat64, {kRows, 20});
  update.indices = Random(DType::kInt64, {kSteps}, 7, 0, kRows - 1);  // never the last row
  update.gradient = Random(DType::kFloat64, {kSteps, 20}, 8);
  std::vector<double> var = ToDoubles(update.state[0]);
  std::vector<double> accum = ToDoubles(update.state[1]);
  const std::span<const double> gradient = update.gradient.values<double>();
  const std::span<const int64_t> indices = update.indices.values<int64_t>();
  for (size_t i = 0; i < gradient.size(); ++i) {
    const size_t at = indices[i / 20] * 20 + i % 20;
    accum[at] = 0.5 * accum[at] + gradient[i];
    var[at] -= 0.25 * accum[at];
  }
  EXPECT_TRUE(AllNear(UpdateRun(update).Step().State(),
                      {Tensor::Of({kRows, 20}, var), Tensor::Of({kRows, 20}, accum)}, 1e-12));
}

TEST(Optimizers, ZeroGradientsOnZeroSlotsGiveNoNaN) {
  for (const auto& [rule, var] : std::map<std::string, float>{
           {"Adagrad", 2}, {"ProximalAdagrad", 2}, {"AdagradDA", 0}, {"Ftrl", 0}, {"FtrlV2", 0}}) {
    Update update{.family = FamilyNamed(rule), .gradient = Tensor::Zeros(kFloat, {1})};
    update.state.assign(Words(update.family.state).size(), update.gradient);
    update.state[0] = Tensor::Of<float>({1}, {2});
    update.scalars["l2"] = 0;
    EXPECT_EQ(UpdateRun(update).Step().State()[0].scalar<float>(), var) << rule;
  }
}

TEST(Optimizers, HalfIsRoundedOnlyWhenStored) {
  const auto half = [](double value) { return FromDoubles(DType::kFloat16, {1}, {value}); };
  Update update{FamilyNamed("Adam"), {half(0), half(0), half(0)}, half(0.002)};
  update.scalars = {{"beta1", 0.5}, {"beta1_power", 0.5}, {"beta2", 0.999}, {"beta2_power", 0.999},
                    {"lr", 1},      {"epsilon", 1e-7}};
  EXPECT_TRUE(Near(UpdateRun(update).Step().State()[0], half(-1), 2e-3));
}

TEST(Optimizers, AnEarlierReadKeepsItsValue) {
  const Update update = RandomUpdate(FamilyNamed("Adam"), kFloat, {5});
  UpdateRun run(update);
  const std::vector<Tensor> before = run.State();
  EXPECT_FALSE(Same(run.Step().State()[0], before[0]));
  EXPECT_TRUE(AllSame(before, RandomUpdate(update.family, kFloat, {5}).state));
}

TEST(Optimizers, BadInputChangesNothing) {
  const auto refuses = [](const std::vector<std::string>& words, const auto& spoil) {
    Update update = RandomUpdate(FamilyNamed("Ftrl"), kFloat, {3, 2});
    update.indices = Tensor::Of<int64_t>({3}, {1, 0, 2});
    spoil(update);
    UpdateRun run(update);
    EXPECT_TRUE(Fails(Code::kInvalidArgument, words, [&] { run.Step(); }));
    EXPECT_TRUE(AllSame(run.State(), update.state));
  };
  refuses({"indices[1] = 3"}, [](Update& u) { u.indices = Tensor::Of<int64_t>({3}, {1, 3, 2}); });
  refuses({"indices[2] = -1"}, [](Update& u) { u.indices = Tensor::Of<int32_t>({3}, {1, 0, -1}); });
  refuses({"indices", "rank 1"}, [](Update& u) { u.indices = u.indices.Reshaped({3, 1}); });
  refuses({"grad", "[3]"}, [](Update& u) { u.gradient = Random(kFloat, {3}, 1); });
  refuses({"linear", "[2,3]"}, [](Update& u) { u.state[2] = u.state[2].Reshaped({2, 3}); });
  refuses({"lr must be positive"}, [](Update& u) { u.scalars["lr"] = 0; });
  refuses({"l1", "nan"}, [](Update& u) { u.scalars["l1"] = std::nan(""); });
  refuses({"lr_power"}, [](Update& u) { u.scalars["lr_power"] = 0.5; });
  refuses({"grad", "[6]"}, [](Update& u) {
    u.indices = {};
    u.gradient = u.gradient.Reshaped({6});
  });
}

}  // namespace
}  // namespace opdock::testing
