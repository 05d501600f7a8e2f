// Optimizers that are spelled as element-wise nodes and assignments run as one kernel, in place.

#include "cpu-onednn/comparison.h"
#include "host/building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using Values = std::vector<float>;

struct Training {
  explicit Training(const Runtime& runtime) : graph(runtime) {}

  Output Do(const std::string& op, const std::vector<Output>& operands) {
    return graph.Add(op, operands);
  }
  Output Times(Output x, float factor) { return Do("Mul", {x, Scalar(graph, factor)}); }
  Output NewVariable(const Tensor& value) {
    return variables.emplace_back(Variable(graph, session, value));
  }
  Output ReadAfter(Operation before, Output handle) {
    return After(graph, before, "ReadVariableOp", {handle}, {{"dtype", DType::kFloat32}});
  }
  // Returns how many kernels have run.
  size_t Step(Operation update, const Tensor& gradient) {
    std::vector<Span> trace;
    session.Run({{g, gradient}}, {}, {update}, {.trace = &trace});
    return std::ranges::count_if(trace, [](const Span& span) { return span.op != "VarHandleOp"; });
  }
  Tensor Value(Output handle) { return session.Run({}, {Read(graph, handle)})[0]; }

  Graph graph;
  Session session{graph};
  Output g = Input(graph);
  std::vector<Output> variables;
};

// With weight decay, and with one moment in each of the two usual spellings.
Operation Adam(Training& t, const Shape& shape) {
  const Output w = t.NewVariable(Floats(shape, 1));
  const Output m = t.NewVariable(Floats(shape, 2));
  const Output v = t.NewVariable(Random(DType::kFloat32, shape, 3, 0.1, 1));
  const Output old_w = Read(t.graph, w);
  const Operation decay =
      t.graph.Add("AssignVariableOp", {w, t.Do("Sub", {old_w, t.Times(old_w, 0.01F)})});
  const Operation first =
      t.graph.Add("AssignAddVariableOp", {m, t.Times(t.Do("Sub", {t.g, Read(t.graph, m)}), 0.1F)});
  const Output mixed =
      t.Do("AddV2", {t.Times(Read(t.graph, v), 0.9F), t.Times(t.Do("Square", {t.g}), 0.1F)});
  const Operation second = t.graph.Add("AssignVariableOp", {v, mixed});
  const Output step = t.Do(
      "RealDiv", {t.Times(t.ReadAfter(first, m), 0.05F), t.Do("Sqrt", {t.ReadAfter(second, v)})});
  return After(t.graph, decay, "AssignSubVariableOp", {w, step});
}

TEST(Update, IsOneKernelWithThePlainNodesBits) {
  for (const Shape& shape : {Shape(), Shape{0, 3}, Shape{37}, Shape{300, 701}}) {
    for (const Mode& mode : Modes()) {
      SCOPED_TRACE(mode.name + " " + shape.ToString());
      Training plain(Portable());
      Training tuned(mode.runtime);
      const Operation plain_update = Adam(plain, shape);
      const Operation tuned_update = Adam(tuned, shape);
      const Tensor snapshot = tuned.Value(tuned.variables[0]);
      for (unsigned step = 0; step < 5; ++step) {
        plain.Step(plain_update, Floats(shape, step));
        EXPECT_EQ(tuned.Step(tuned_update, Floats(shape, step)), 1);
      }
      for (size_t i = 0; i < plain.variables.size(); ++i)
        EXPECT_TRUE(Same(tuned.Value(tuned.variables[i]), plain.Value(plain.variables[i])));
      EXPECT_TRUE(Same(snapshot, Floats(shape, 1)));
    }
  }
}

TEST(Update, CanBeTurnedOff) {
  Training t(Runtime({.plugins = {{.name = "cpu-onednn",
                                   .options = {{"unfuse", std::vector<std::string>{"update"}}}}}}));
  EXPECT_GT(t.Step(Adam(t, {5}), Floats(Shape{5})), 5);
}

TEST(Update, LeavesErrorsAndNewShapesToThePlainNodes) {
  Training t(Tuned());
  const Output v =
      t.graph.Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape::Unknown()}});
  const Operation subtract = t.graph.Add("AssignSubVariableOp", {v, t.Times(t.g, 2)}, {}, "step");
  const Operation grow = t.graph.Add("AssignVariableOp", {v, t.Do("Mul", {Read(t.graph, v), t.g})});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"'step'", "not initialized"},
                    [&] { t.Step(subtract, Floats(Values{1.F})); }));
  t.Step(t.graph.Add("AssignVariableOp", {v, t.g}), Floats(Values{3.F}));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'step'", "[2]"},
                    [&] { t.Step(subtract, Floats(Values{1.F, 2.F})); }));
  t.Step(grow, Floats(Values{1.F, 2.F}));
  t.Step(subtract, Floats(Values{1.F, 2.F}));
  EXPECT_THAT(ToDoubles(t.Value(v)), ElementsAre(1, 2));
}

TEST(Update, SeesOneVariableBehindTwoHandles) {
  Training t(Tuned());
  const Attrs named = {{"dtype", DType::kFloat32}, {"shape", Shape{1}}, {"shared_name", "v"}};
  const Output first = t.graph.Add("VarHandleOp", {}, named);
  const Output second = t.graph.Add("VarHandleOp", {}, named);
  t.Step(t.graph.Add("AssignVariableOp", {first, t.g}), Floats(Values{1.F}));
  const Operation add = t.graph.Add("AssignAddVariableOp", {first, t.Times(t.g, 2)});
  t.Step(t.graph.Add("AssignAddVariableOp", {second, t.Times(t.ReadAfter(add, first), 10)}),
         Floats(Values{1.F}));
  EXPECT_THAT(ToDoubles(t.Value(first)), ElementsAre(33));
}

TEST(Update, LetsAReadThatNoEdgeHoldsBackSeeTheOldValue) {
  for (const Runtime* runtime : {&Portable(), &Tuned()}) {
    Training t(*runtime);
    const Output m = t.NewVariable(Floats(Values{1.F}));
    const Output w = t.NewVariable(Floats(Values{0.F}));
    const Operation add = t.graph.Add("AssignAddVariableOp", {m, t.Times(t.g, 2)});
    const Output after = t.ReadAfter(add, m);
    const Output both = t.Do("AddV2", {t.Times(after, 10), Read(t.graph, m)});
    t.Step(t.graph.Add("AssignAddVariableOp", {w, both}), Floats(Values{1.F}));
    EXPECT_THAT(ToDoubles(t.Value(w)), ElementsAre(31));
  }
}

}  // namespace
}  // namespace opdock::testing
