// How long stacks and TensorArrays last.
#include "ops/bench.h"

namespace opdock::testing {
namespace {

// Builds a loop of Enter and Exit nodes, whose back edges only a GraphDef can state.
class LoopText {
 public:
  static std::string Type(const std::string& key, const std::string& dtype) {
    return "attr { key: '" + key + "' value { type: DT_" + dtype + " } } ";
  }

  void Node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
            const std::string& attrs = "") {
    text_ += "node { name: '" + name + "' op: '" + op + "' " + attrs;
    for (const std::string& input : inputs) text_ += " input: '" + input + "'";
    text_ += " }\n";
  }
  void Integer(const std::string& name, int value, const std::vector<std::string>& controls = {}) {
    Node(name, "Const", controls,
         Type("dtype", "INT32") + "attr { key: 'value' value { tensor { dtype: DT_INT32 int_val: " +
             std::to_string(value) + " } } }");
  }
  // The body reads `name`, and computes `next`. The loop goes on while the node "go" says so.
  void Carry(const std::string& name, const std::string& dtype, const std::string& start,
             const std::string& next) {
    const std::string type = Type("T", dtype);
    Node(name + "/enter", "Enter", {start}, type + "attr { key: 'frame_name' value { s: 'f' } }");
    Node(name + "/merge", "Merge", {name + "/enter", name + "/next"},
         type + "attr { key: 'N' value { i: 2 } }");
    Node(name + "/switch", "Switch", {name + "/merge", "go"}, type);
    Node(name, "Identity", {name + "/switch:1"}, type);
    Node(name + "/next", "NextIteration", {next}, type);
    Node(name + "/exit", "Exit", {name + "/switch"}, type);
  }

  // For i from 1 to 4, `make(name, value, controls)` puts i into a new container called "fresh".
  // Only then does `take` read the container of the iteration before, into the node "taken". Gives
  // the sum of what is taken, which starts with the 100 of the container "first".
  template <class Make, class Take>
  int32_t SumOfEarlier(const std::string& handle_dtype, const Make& make, const Take& take) {
    const std::string integers = Type("T", "INT32");
    Integer("zero", 0);
    Integer("one", 1);
    Integer("hundred", 100);
    make("first", "hundred", "^zero");
    Node("first/filled", "Identity", {"first", "^first/put"}, Type("T", handle_dtype));
    Carry("i", "INT32", "one", "i/new");
    Carry("sum", "INT32", "zero", "sum/new");
    Carry("earlier", handle_dtype, "first/filled", "fresh");
    Integer("limit", 5, {"^i/merge"});
    Node("less", "Less", {"i/merge", "limit"}, integers);
    Node("go", "LoopCond", {"less"});
    Integer("step", 1, {"^i"});
    Node("i/new", "AddV2", {"i", "step"}, integers);
    make("fresh", "i", "^i");
    take("earlier", "^fresh/put");
    Node("sum/new", "AddV2", {"sum", "taken"}, integers);

    Graph graph(Portable());
    graph.Import(text_, {GraphFormat::kText});
    return Session(graph).Run({}, {graph.GetOutput("sum/exit")})[0].scalar<int32_t>();
  }

 private:
  std::string text_;
};

TEST(Loops, MakeANewTensorArrayInEachIteration) {
  for (const std::string version : {"V2", "V3"}) {
    LoopText loop;
    const auto make = [&](const std::string& name, const std::string& value,
                          const std::string& after) {
      loop.Integer(name + "/size", 1, {after});
      loop.Integer(name + "/index", 0, {after});
      loop.Node(name + "/flow", "Cast", {name + "/index"},
                LoopText::Type("SrcT", "INT32") + LoopText::Type("DstT", "FLOAT"));
      loop.Node(name, "TensorArray" + version, {name + "/size"}, LoopText::Type("dtype", "INT32"));
      loop.Node(name + "/put", "TensorArrayWrite" + version,
                {name, name + "/index", value, name + "/flow"}, LoopText::Type("T", "INT32"));
    };
    const auto take = [&](const std::string& handle, const std::string& after) {
      loop.Node("taken", "TensorArrayRead" + version, {handle, "fresh/index", "fresh/flow", after},
                LoopText::Type("dtype", "INT32"));
    };
    EXPECT_EQ(loop.SumOfEarlier(version == "V2" ? "STRING" : "RESOURCE", make, take), 106)
        << version;
  }
}

TEST(Loops, MakeANewStackInEachIteration) {
  LoopText loop;
  const std::string integers = LoopText::Type("elem_type", "INT32");
  const auto make = [&](const std::string& name, const std::string& value,
                        const std::string& after) {
    loop.Integer(name + "/size", 1, {after});
    loop.Node(name, "StackV2", {name + "/size"}, integers);
    loop.Node(name + "/put", "StackPushV2", {name, value}, LoopText::Type("T", "INT32"));
  };
  const auto take = [&](const std::string& handle, const std::string& after) {
    loop.Node("taken", "StackPopV2", {handle, after}, integers);
  };
  EXPECT_EQ(loop.SumOfEarlier("RESOURCE", make, take), 106);
}

TEST(TensorArrays, BeforeV3EndWithTheirRun) {
  Bench bench;
  const Output array =
      bench.graph.Add("TensorArrayV2", {bench.Constant("int32:2")}, {{"dtype", DType::kFloat32}});
  const Tensor handle = bench.Fetch(array)[0];
  const Output size = bench.graph.Add("TensorArraySizeV2", {array, bench.Constant("0")});
  EXPECT_TRUE(
      Refuses("only the run that made it", [&] { bench.session.Run({{array, handle}}, {size}); }));
}

}  // namespace
}  // namespace opdock::testing
