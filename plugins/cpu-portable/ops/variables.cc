// Ref and resource variables. Both are records that copy on write, so reads and assignments share
// memory, and one kernel serves both forms of an op.
#include "drivers/combine.h"
#include "drivers/rows.h"

namespace portable {
namespace {

// The shared_name with which TensorFlow asks for a variable that only its handle reaches.
constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

class OpenVariable {
 public:
  explicit OpenVariable(const od::Node& node)
      : is_ref_(node.output(0).is_ref()),
        dtype_(node.Type("dtype")),
        container_(od::Text(is_ref_ ? "ref:" : "",
                            node.Str("container").empty() ? "localhost" : node.Str("container"))),
        name_(node.Str("shared_name").empty() ? node.name() : node.Str("shared_name")) {}

  void operator()(od::Call& call) const {
    const od::Record variable =
        call.Open(OD_VARIABLE_TYPE, container_, name_,
                  name_ == kAnonymousName ? OD_LIFETIME_HANDLES : OD_LIFETIME_SESSION);
    if (is_ref_) ClaimDType(call, variable);
    call.OutputHandle(0, variable);
  }

 private:
  // A ref has a static dtype, so all nodes that share the variable must agree on it.
  void ClaimDType(od::Call& call, od::Record variable) const {
    call.Lock(variable, od::Access::kWrite);
    if (variable.FindState<od_dtype>() == nullptr) variable.WriteState<od_dtype>() = dtype_;
    const od_dtype claimed = *variable.FindState<od_dtype>();
    od::Require(claimed == dtype_, "variable '", name_, "' is shared with a node of dtype ",
                od::NameOf(claimed), ", not ", od::NameOf(dtype_));
  }

  bool is_ref_;
  od_dtype dtype_;
  std::string container_;
  std::string name_;
};

class Read {
 public:
  explicit Read(const od::Node& node) : dtype_(node.Type("dtype")) {}
  void operator()(od::Call& call) const {
    call.Share(0, ReadVariable(LockVariable(call, od::Access::kRead), dtype_));
  }

 private:
  od_dtype dtype_;
};

void VariableShape(od::Call& call) {
  OutputVector(call, 0, LockVariable(call, od::Access::kRead).Read().dims());
}

void IsInitialized(od::Call& call) {
  call.Output<bool>(0, {})[0] = LockVariable(call, od::Access::kRead).Find(0).has_value();
}

class Destroy {
 public:
  explicit Destroy(const od::Node& node) : may_be_absent_(node.Bool("ignore_lookup_error")) {}

  void operator()(od::Call& call) const {
    const od::Record variable = LockVariable(call, od::Access::kWrite);
    if (!may_be_absent_ && !variable.Find(0))
      od::Fail(OD_NOT_FOUND, "variable '", variable.name(), "' does not exist");
    variable.Clear(0);
  }

 private:
  bool may_be_absent_;
};

class Assign {
 public:
  explicit Assign(const od::Node& node) : validates_(node.Bool("validate_shape")) {
    if (node.input(0).is_ref()) declared_ = node.input(0).shape();
  }

  void operator()(od::Call& call, od::Tensor /*handle*/, od::Tensor value) const {
    const od::Record variable = LockVariable(call, od::Access::kWrite);
    if (variable.Find(0)) {
      const od::Tensor old = ReadVariable(variable, value.dtype());
      if (validates_) RequireDims(value, old.dims(), "with validate_shape, the value");
    } else {
      od::Require(!validates_ || !declared_.has_rank() || Fits(value.dims(), declared_.dims()),
                  "a value of shape ", value.dims(), " does not fit the declared shape ",
                  declared_.dims());
    }
    variable.Store(0, value);
    ForwardRef(call);
  }

 private:
  bool validates_;
  od::Shape declared_;
};

using LoopFinder = Loop (*)(od_dtype);

template <LoopFinder kFind>
void Update(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  const od::Record variable = LockVariable(call, od::Access::kWrite);
  RequireDims(value, ReadVariable(variable, value.dtype()).dims(), "value");
  const od::MutableTensor target = variable.Write();
  MapDense(call, kFind(value.dtype()), target.bytes(), value.bytes(), target.mutable_bytes(),
           value.size(), ElementSize(value));
  ForwardRef(call);
}

class CountUpTo {
 public:
  explicit CountUpTo(const od::Node& node) : dtype_(node.Type("T")), limit_(node.Int("limit")) {}

  void operator()(od::Call& call) const {
    const od::Record variable = LockVariable(call, od::Access::kWrite);
    const od::Tensor value = ReadVariable(variable, dtype_);
    value.RequireRank(0, "the variable");
    const int64_t count = value.Index(0);
    if (count >= limit_) od::Fail(OD_OUT_OF_RANGE, "the count has reached its limit of ", limit_);
    OutputIndices(call, 0, {}, Sizes(count));
    ConvertInto(call, OD_INT64, Sizes(count + 1).data(), variable.Write());
  }

 private:
  od_dtype dtype_;
  int64_t limit_;
};

// Its elements start as zeros.
class Temporary {
 public:
  explicit Temporary(const od::Node& node)
      : name_(node.name()), dtype_(node.Type("dtype")), shape_(node.ShapeAttr("shape")) {
    od::Require(shape_.is_known(), "shape must give every size");
  }

  void operator()(od::Call& call) const {
    const od::Record variable = call.Open(OD_VARIABLE_TYPE, "", name_, OD_LIFETIME_HANDLES);
    const od::MutableTensor value = variable.Allocate(0, dtype_, shape_.dims());
    ZeroBytes(call, value.mutable_bytes(), value.size() * ElementSize(value));
    call.OutputHandle(0, variable);
  }

 private:
  std::string name_;
  od_dtype dtype_;
  od::Shape shape_;
};

// The variable ends with its last handle.
void ReadTemporary(od::Call& call) { call.Share(0, LockVariable(call, od::Access::kRead).Read()); }

void DoNothing(od::Call& /*call*/) {}

}  // namespace

void RegisterVariables(od::Plugin& plugin) {
  const od_constraint ref_numbers = od::Where("T", kNumbers);
  constexpr od::Residence kCarriesAll{.carried_inputs = od::Args(0, 1)};
  plugin.Kernel<OpenVariable>("Variable", {}, kCarriesAll);
  plugin.Kernel<OpenVariable>("VariableV2", {}, kCarriesAll);
  plugin.Kernel<IsInitialized>("IsVariableInitialized", {}, kCarriesAll);
  plugin.Kernel<Assign>("Assign", {}, kCarriesAll);
  plugin.Kernel<Update<AddLoop>>("AssignAdd", {ref_numbers});
  plugin.Kernel<Update<SubtractLoop>>("AssignSub", {ref_numbers});

  const od_constraint numbers = od::Where("dtype", kNumbers);
  plugin.Kernel<OpenVariable>("VarHandleOp");
  plugin.Kernel<IsInitialized>("VarIsInitializedOp", {}, kCarriesAll);
  plugin.Kernel<Read>("ReadVariableOp", {}, kCarriesAll);
  plugin.Kernel<VariableShape>("VariableShape", {}, kCarriesAll);
  plugin.Kernel<Destroy>("DestroyResourceOp", {}, kCarriesAll);
  plugin.Kernel<Assign>("AssignVariableOp", {}, kCarriesAll);
  plugin.Kernel<Update<AddLoop>>("AssignAddVariableOp", {numbers});
  plugin.Kernel<Update<SubtractLoop>>("AssignSubVariableOp", {numbers});

  plugin.Kernel<CountUpTo>("CountUpTo");
  plugin.Kernel<CountUpTo>("ResourceCountUpTo");
  plugin.Kernel<Temporary>("TemporaryVariable");
  plugin.Kernel<ReadTemporary>("DestroyTemporaryVariable");
  plugin.Kernel<DoNothing>("DisableCopyOnRead");
}

}  // namespace portable
