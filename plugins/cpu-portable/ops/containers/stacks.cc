// Stacks, on which a forward loop leaves its values for the backward loop.
#include "drivers/basics.h"

namespace portable {
namespace {

constexpr const char* kRecordType = "stack";

// The record's places are the elements, from the bottom up.
struct State {
  od_dtype dtype;
  int32_t max_size;  // negative for no limit
  bool is_open;
};

class NewStack {
 public:
  explicit NewStack(const od::Node& node)
      : dtype_(node.Type("elem_type")),
        name_(node.Str("stack_name").empty() ? node.name() : node.Str("stack_name")) {}

  void operator()(od::Call& call) const {
    // The first version has no limit.
    const int32_t max_size =
        call.input_count() > 0 ? od::In<int32_t>(call.input(0)).Scalar("max_size") : -1;
    const od::Record stack = call.Open(kRecordType, "", name_, OD_LIFETIME_HANDLES);
    stack.WriteState<State>() = {dtype_, max_size, true};
    call.OutputHandle(0, stack);
  }

 private:
  od_dtype dtype_;
  std::string name_;
};

od::Record LockStack(od::Call& call) {
  const od::Record stack = call.Handle(0, kRecordType);
  call.Lock(stack, od::Access::kWrite);
  return stack;
}

// The state of a locked stack, which must be open and hold `dtype`.
State UsableState(od::Record stack, od_dtype dtype) {
  const State state = stack.WriteState<State>();
  od::Require(state.is_open, "stack '", stack.name(), "' is closed");
  od::Require(state.dtype == dtype, "stack '", stack.name(), "' holds ", od::NameOf(state.dtype),
              ", not ", od::NameOf(dtype));
  return state;
}

void Push(od::Call& call, od::Tensor /*handle*/, od::Tensor element) {
  const od::Record stack = LockStack(call);
  const int32_t max_size = UsableState(stack, element.dtype()).max_size;
  od::Require(max_size < 0 || stack.size() < max_size, "stack '", stack.name(),
              "' is full: its max_size is ", max_size);
  stack.Store(stack.size(), element);
  call.Share(0, element);
}

class Pop {
 public:
  explicit Pop(const od::Node& node) : dtype_(node.Type("elem_type")) {}

  void operator()(od::Call& call) const {
    const od::Record stack = LockStack(call);
    UsableState(stack, dtype_);
    const int64_t top = stack.size() - 1;
    od::Require(top >= 0, "stack '", stack.name(), "' is empty");
    call.Share(0, stack.Read(top));
    stack.Resize(top);
  }

 private:
  od_dtype dtype_;
};

void Close(od::Call& call) {
  const od::Record stack = LockStack(call);
  stack.Resize(0);
  stack.WriteState<State>().is_open = false;
}

}  // namespace

void RegisterContainersStacks(od::Plugin& plugin) {
  for (const char* version : {"", "V2"}) {
    plugin.Kernel<NewStack>(od::Text("Stack", version).c_str());
    plugin.Kernel<Push>(od::Text("StackPush", version).c_str());
    plugin.Kernel<Pop>(od::Text("StackPop", version).c_str());
    plugin.Kernel<Close>(od::Text("StackClose", version).c_str());
  }
}

}  // namespace portable
