// Stacks, optionals and lists.
#include "table.h"

namespace opdock::testing {
namespace {

class Containers : public ::testing::Test, public Bench {
 protected:
  using Bench::Run;

  // A node on `handles` followed by constants.
  Operation Add(const std::string& op, std::vector<Output> handles,
                const std::vector<const char*>& constants = {}, const Attrs& attrs = {}) {
    for (const Tensor& value : Literals(constants)) handles.push_back(graph().Constant(value));
    return graph().Add(op, handles, attrs);
  }
  Output ListOf(const char* tensor, const char* element_shape = "int32 -1") {
    return Add("TensorListFromTensor", {}, {tensor, element_shape});
  }
  Output Reserve(const char* element_shape, const char* size) {
    return Add("TensorListReserve", {}, {element_shape, size}, floats_);
  }
  std::vector<Tensor> Stacked(Output list) {
    return Run("TensorListStack", {list}, {"int32 -1"}, floats_);
  }
  static Attrs Holding(const std::vector<DType>& dtypes, const Shape& shape = Shape::Unknown()) {
    return {{"output_types", dtypes}, {"output_shapes", std::vector<Shape>(dtypes.size(), shape)}};
  }

  // Runs `steps` in order on one new stack of floats, and gives what is popped. A step is "pop",
  // "close" or a tensor to push.
  std::vector<Tensor> UseStack(const char* max_size, const std::vector<std::string>& steps) {
    const Attrs attrs = {{"elem_type", DType::kFloat32}};
    Operation last = Add("StackV2", {}, {max_size}, attrs);
    const Output stack = last;
    std::vector<Output> popped;
    for (const std::string& step : steps) {
      const Output handle =
          graph().NewOperation("Identity").Input(stack).ControlInput(last).Finish();
      if (step == "pop") {
        last = Add("StackPopV2", {handle}, {}, attrs);
        popped.emplace_back(last);
      } else if (step == "close") {
        last = Add("StackCloseV2", {handle});
      } else {
        last = Add("StackPushV2", {handle}, {step.c_str()});
      }
    }
    return session().Run({}, popped, {last});
  }

  void ExpectRefusal(const char* message, const std::string& op, const std::vector<Output>& handles,
                     const std::vector<const char*>& inputs = {}, const Attrs& attrs = {}) {
    EXPECT_TRUE(Refuses(message, [&] { Run(op, handles, inputs, attrs); })) << op;
  }

  const Attrs floats_ = {{"element_dtype", DType::kFloat32}};
};

TEST_F(Containers, StackGivesTheLastFirst) {
  ExpectTensors(UseStack("int32 2", {"[2] 1 2", "float 3", "pop", "[1] 4", "pop", "pop", "close"}),
                {"float 3", "[1] 4", "[2] 1 2"});
}

TEST_F(Containers, EachRunHasItsOwnStack) {
  const Output stack = Add("StackV2", {}, {"int32 1"}, {{"elem_type", DType::kString}});
  const Output pushed = Add("StackPushV2", {stack}, {"string a"});
  for (int run = 0; run < 2; ++run) ExpectTensors(Fetch(pushed), {"string a"});
}

TEST_F(Containers, StackRefusesMisuse) {
  EXPECT_TRUE(Refuses("is empty", [&] { UseStack("int32 -1", {"float 1", "pop", "pop"}); }));
  EXPECT_TRUE(Refuses("is full", [&] { UseStack("int32 1", {"float 1", "float 2"}); }));
  EXPECT_TRUE(Refuses("is closed", [&] { UseStack("int32 -1", {"float 1", "close", "pop"}); }));
  EXPECT_TRUE(Refuses("holds float, not int32", [&] { UseStack("int32 -1", {"int32 1"}); }));
  EXPECT_TRUE(Refuses("max_size", [&] { UseStack("int32[0]", {"float 1"}); }));
  ExpectRefusal("not a stack", "StackCloseV2", {Resource("float 1")});
}

TEST_F(Containers, OptionalHoldsTensorsOrNothing) {
  const Output some = Add("OptionalFromValue", {}, {"[2] 1 2", "string a"});
  const Output none = Add("OptionalNone", {});
  const Attrs both = Holding({DType::kFloat32, DType::kString});
  ExpectTensors(Run("OptionalGetValue", {some}, {}, both), {"[2] 1 2", "string a"});
  ExpectTensors(Run("OptionalGetValue", {Add("ZerosLike", {some})}, {}, both),
                {"[2] 0 0", "string ''"});
  ExpectTensors(Run("OptionalHasValue", {some}), {"bool 1"});
  ExpectTensors(Run("OptionalHasValue", {Add("AddN", {none, Add("ZerosLike", {none})})}),
                {"bool 0"});

  ExpectRefusal("no value", "OptionalGetValue", {none}, {}, both);
  ExpectRefusal("2 tensors, not 1", "OptionalGetValue", {some}, {}, Holding({DType::kFloat32}));
  ExpectRefusal("is string, not bool", "OptionalGetValue", {some}, {},
                Holding({DType::kFloat32, DType::kBool}));
  ExpectRefusal("shape [2], not [3]", "OptionalGetValue", {some}, {},
                Holding({DType::kFloat32, DType::kString}, {3}));
  ExpectRefusal("not 'optional'", "OptionalHasValue", {ListOf("[1] 1")});
  ExpectRefusal("optionals of 2 and 0", "AddN", {some, none});
  ExpectRefusal("cannot add string", "AddN", {some, some});
  ExpectRefusal("a list and an optional", "AddN", {none, ListOf("[1] 1")});
}

TEST_F(Containers, ListGrowsAndShrinksAtItsEnd) {
  const Output empty = Add("EmptyTensorList", {}, {"int64[1] -1", "int32 2"}, floats_);
  const Output one = Add("TensorListPushBack", {empty}, {"[2] 1 2"});
  const Output two = Add("TensorListPushBack", {one}, {"[1] 3"});
  const Operation pop = Add("TensorListPopBack", {two}, {"int32 -1"}, floats_);
  EXPECT_EQ(pop.output(1).shape().ToString(), "[?]");
  ExpectTensors(Fetch(pop.output(1)), {"[1] 3"});
  ExpectTensors(Stacked(pop.output(0)), {"[1,2] 1 2"});
  ExpectTensors(Run("TensorListLength", {two}), {"int32 2"});
  ExpectTensors(Run("TensorListStack", {empty}, {"int32[1] 3"}, floats_), {"[0,3]"});

  ExpectRefusal("is full", "TensorListPushBack", {two}, {"[1] 4"});
  ExpectRefusal("does not fit", "TensorListPushBack", {one}, {"float 4"});
  ExpectRefusal("holds float, not int32", "TensorListPushBack", {one}, {"int32[1] 4"});
  ExpectRefusal("is empty", "TensorListPopBack", {empty}, {"int32 -1"}, floats_);
  ExpectRefusal("each element", "TensorListStack", {two}, {"int32 -1"}, floats_);
  ExpectRefusal("every size", "TensorListStack", {empty}, {"int32 -1"}, floats_);
}

TEST_F(Containers, UnsetElementsAreZeros) {
  const Output list =
      Add("TensorListSetItem", {Reserve("int32 -1", "int32 2")}, {"int32 1", "[2] 5 6"});
  ExpectTensors(Stacked(list), {"[2,2] 0 0 5 6"});
  ExpectTensors(Run("TensorListGetItem", {list}, {"int32 0", "int32 -1"}, floats_), {"[2] 0 0"});
  ExpectTensors(Stacked(Add("TensorListResize", {list}, {"int32 3"})), {"[3,2] 0 0 5 6 0 0"});
  ExpectTensors(Stacked(Add("TensorListSetItem", {ListOf("[1] 7")}, {"int32 2", "float 8"},
                            {{"resize_if_index_out_of_bounds", true}})),
                {"[3] 7 0 8"});
}

TEST_F(Containers, ListKeepsItsDeclaredShape) {
  const Output words = ListOf("string[2,2] a b c d", "int32[1] -1");
  const Attrs longs = {{"shape_type", DType::kInt64}};
  ExpectTensors(Run("TensorListElementShape", {words}, {}, longs), {"int64[1] -1"});
  ExpectTensors(Run("TensorListElementShape", {ListOf("[0]")}, {}, longs), {"int64 -1"});
  ExpectTensors(Run("TensorListGetItem", {words}, {"int32 1", "int32 -1"},
                    {{"element_dtype", DType::kString}}),
                {"string[2] c d"});
}

TEST_F(Containers, ListsAreValues) {
  const Output list = ListOf("[2] 1 2");
  std::vector<Output> versions = {Add("TensorListSetItem", {list}, {"int32 0", "float 8"}),
                                  Add("TensorListPushBack", {list}, {"float 9"}), list};
  for (Output& version : versions)
    version = Add("TensorListStack", {version}, {"int32 -1"}, floats_);
  for (int run = 0; run < 2; ++run) {
    ExpectTensors(session().Run({}, versions), {"[2] 8 2", "[3] 1 2 9", "[2] 1 2"});
  }
}

TEST_F(Containers, AListPushedOnItselfHoldsItsOldValue) {
  const Attrs variants = {{"element_dtype", DType::kVariant}};
  const Output size = graph().Add("Placeholder", {}, {{"dtype", DType::kInt32}});
  const Output list =
      graph().Add("TensorListReserve", {graph().Constant(Literal("int32[0]")), size}, variants);
  const Output outer = Add("TensorListPushBack", {list, list});
  const Output inner = Add("TensorListGetItem", {outer}, {"int32 0", "int32 -1"}, variants);
  ExpectTensors(session().Run({{size, Literal("int32 0")}}, {Add("TensorListLength", {inner})}),
                {"int32 0"});
}

TEST_F(Containers, ZerosAndSumsReachNestedVariants) {
  const Output list = ListOf("[2] 1 2");
  const Output sparse =
      Add("TensorListSetItem", {Reserve("int32[0]", "int32 2")}, {"int32 1", "float 5"});
  ExpectTensors(Stacked(Add("AddN", {sparse, list, list})), {"[2] 2 9"});

  const Output wrapped = Add("OptionalFromValue", {list});
  const auto unwrapped = [&](Output optional) {
    return Stacked(Add("OptionalGetValue", {optional}, {}, Holding({DType::kVariant})));
  };
  ExpectTensors(unwrapped(Add("AddN", {wrapped, wrapped})), {"[2] 2 4"});
  ExpectTensors(unwrapped(Add("ZerosLike", {wrapped})), {"[2] 0 0"});

  ExpectRefusal("list of 2 float to one of 1 float", "AddN", {list, ListOf("[1] 1")});
  ExpectRefusal("each addend", "AddN", {list, ListOf("[2,1] 1 2")});
}

TEST_F(Containers, ListsRefuseBadArguments) {
  const Output list = ListOf("[2] 1 2");
  for (const char* index : {"int32 -1", "int32 2"}) {
    ExpectRefusal("outside a list of 2", "TensorListGetItem", {list}, {index, "int32 -1"}, floats_);
    ExpectRefusal("outside a list of 2", "TensorListSetItem", {list}, {index, "float 1"});
  }
  ExpectRefusal("negative", "TensorListResize", {list}, {"int32 -1"});
  ExpectRefusal("negative", "TensorListReserve", {}, {"int32 -1", "int32 -1"}, floats_);
  ExpectRefusal("below -1", "TensorListReserve", {}, {"int32[1] -2", "int32 1"}, floats_);
  ExpectRefusal("must be a vector", "EmptyTensorList", {}, {"int32 3", "int32 1"}, floats_);
  ExpectRefusal("at least rank 1", "TensorListFromTensor", {}, {"float 1", "int32 -1"});
  ExpectRefusal("does not fit", "TensorListFromTensor", {}, {"[1,1] 1", "int32[1] 2"});
  ExpectRefusal("num_elements is 3", "TensorListStack", {list}, {"int32 -1"},
                {{"element_dtype", DType::kFloat32}, {"num_elements", 3}});
  ExpectRefusal("not 'list'", "TensorListLength", {Add("OptionalNone", {})});
  ExpectRefusal("rank 0", "TensorListLength", {Add("Pack", {list, list})});
}

}  // namespace
}  // namespace opdock::testing
