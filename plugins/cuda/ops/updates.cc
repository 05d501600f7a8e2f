// The optimizers, AssignAdd and AssignSub, and scatters.
#include <bit>
#include <optional>

#include "common/update_loop.h"
#include "ops/ops.h"

namespace gpu {
namespace {

static_assert(sizeof(Update) % 16 == 0, "the items of a batch are staged without gaps");
static_assert(Update().state.size() == update::kMaxStates);
static_assert(Update().scalars.size() == update::kMaxScalars);

std::span<const std::byte> BytesOf(const Update& update) {
  return std::as_bytes(std::span(&update, 1));
}

// An update, and the allocations that it touches.
class Builder {
 public:
  Builder(od::Tensor gradient, bool option = false)
      : update_{.gradient = Address(gradient),
                .count = gradient.size(),
                .dtype = gradient.dtype(),
                .option = option},
        read_{gradient.raw()->data} {}

  void AddState(od::Record variable) {
    const od::Tensor value = variable.Write();
    update_.state[states_] = Address(value);
    written_[states_++] = value.raw()->data;
  }
  void AddScalar(od::Tensor scalar) {
    update_.scalars[scalars_++].on_device = ArrayOf(scalar);
    read_[reads_++] = scalar.raw()->data;
  }
  void AddScalar(double value) { update_.scalars[scalars_++].value = value; }

  void LaunchDense(const od::Call& call, Kernel kernel) const {
    const Command command{IssueLaunch, kernel, BlocksFor(update_.count, kThreads * kLanes), 1,
                          sizeof(BatchArgs)};
    StreamOf(call).AppendItem(command, BytesOf(update_),
                              {std::span(written_).first(states_), std::span(read_).first(reads_)});
  }

  // The indices have been checked. `var_dims` are those of the state.
  void LaunchSparse(const od::Call& call, Kernel kernel, od::Tensor indices, od::Dims var_dims,
                    bool repeats_scalar = false) const {
    const SortArgs sorted = Sort(call, indices, var_dims[0]);
    Stream& stream = StreamOf(call);
    const SparseArgs args{.update = static_cast<const Update*>(stream.Stage(BytesOf(update_))),
                          .fault_flag = stream.fault_flag(),
                          .keys = sorted.keys,
                          .rows = indices.size(),
                          .position_bits = sorted.position_bits,
                          .width = od::Product(var_dims.subspan(1)),
                          .gradient_step = repeats_scalar ? 0 : 1};
    Launch(call, kernel, BlocksFor(args.rows * args.width), args);
  }

 private:
  static SortArgs Sort(const od::Call& call, od::Tensor indices, int64_t limit) {
    const int64_t bits = std::bit_width<uint64_t>(indices.size() - 1);
    if (bits + std::bit_width<uint64_t>(limit) > 64) {
      od::Fail(OD_UNIMPLEMENTED, "the GPU cannot sort ", indices.size(), " indices into ", limit,
               " rows; place this node on cpu-portable");
    }
    const int64_t padded = int64_t{1} << bits;
    const int64_t tile = std::min(padded, kSortTile);
    SortArgs args{
        .indices = ArrayOf(indices),
        .keys = reinterpret_cast<uint64_t*>(Address(call.Temporary(OD_UINT64, std::array{padded}))),
        .count = indices.size(),
        .position_bits = bits,
        .size = tile};
    Launch(call, SortTilesKernel(), padded / tile, args);
    args.indices = {};
    for (args.size = 2 * tile; args.size <= padded; args.size *= 2) {
      for (args.stride = args.size / 2; args.stride >= tile; args.stride /= 2) {
        Launch(call, SortStepKernel(), BlocksFor(padded / 2), args);
      }
      Launch(call, SortTilesKernel(), padded / tile, args);
    }
    return args;
  }

  Update update_;
  std::array<const void*, update::kMaxStates> written_{};
  std::array<const void*, update::kMaxScalars + 1> read_;
  size_t states_ = 0;
  size_t scalars_ = 0;
  size_t reads_ = 1;
};

// The ref form of an op outputs its variable; the resource form has no output.
void ForwardRef(od::Call& call) {
  if (call.output_count() > 0) call.Share(0, call.input(0));
}

// The dense or the sparse form of a rule, with what each input is.
struct Form {
  Form(const RuleKernel& kernel, bool sparse)
      : rule(kernel),
        is_sparse(sparse),
        states(update::CountWords(kernel.family->state)),
        checks_ranges((kernel.family->traits &
                       (sparse ? update::kSparseChecksRanges : update::kDenseChecksRanges)) != 0) {
    for (std::string_view list : {rule.family->state, rule.family->inputs}) {
      while (!list.empty()) {
        const std::string_view name = list.substr(0, list.find(' '));
        list.remove_prefix(std::min(name.size() + 1, list.size()));
        if (name == "grad" || name == "delta") {
          gradient = names.size();
        } else if (names.size() >= states && name != "indices") {
          scalars.push_back(names.size());
        }
        if (is_sparse || name != "indices") names.push_back(name);
      }
    }
  }

  // Scalars stay on the device, unless the op must check them or they are no floats.
  bool IsOnHost(size_t scalar) const { return checks_ranges || names[scalar] == "global_step"; }

  RuleKernel rule;
  bool is_sparse;
  size_t states;
  bool checks_ranges;
  std::vector<std::string_view> names;
  size_t gradient = 0;  // the indices, if any, come next
  std::vector<size_t> scalars;
};

class Optimizer {
 public:
  Optimizer(const od::Node& node, const Form& form)
      : form_(form),
        kernel_(form.rule.find(node.Type("T"))),
        option_(form.rule.family->option != nullptr && node.Bool(form.rule.family->option)) {
    if (std::cmp_not_equal(form.names.size(), node.input_count())) od::Decline("unknown signature");
  }

  void operator()(od::Call& call) const {
    std::array<od::Record, update::kMaxStates> records;
    const auto variables = std::span(records).first(form_.states);
    for (size_t i = 0; i < form_.states; ++i) variables[i] = call.Handle(i);
    call.Lock(variables, od::Access::kWrite);
    for (const od::Record& variable : variables) variable.Read();
    const od::Tensor gradient = call.input(form_.gradient);
    const od::DimVector dims(variables[0].Read().dims());
    for (size_t i = 0; i < form_.states; ++i) {
      RequireDims(ReadVariable(variables[i], gradient.dtype()), dims, form_.names[i]);
    }
    Builder builder(gradient, option_);
    for (const size_t input : form_.scalars) {
      const od::Tensor scalar = call.input(input);
      scalar.RequireRank(0, form_.names[input]);
      form_.IsOnHost(input) ? builder.AddScalar(Checked(scalar, form_.names[input]))
                            : builder.AddScalar(scalar);
    }
    std::optional<od::Tensor> rows;
    if (form_.is_sparse) {
      const od::Tensor indices = call.input(form_.gradient + 1);
      CheckRows(dims, gradient, indices);
      rows = UploadIndices(call, indices, dims[0], "indices");
    } else {
      RequireDims(gradient, dims, form_.names[form_.gradient]);
    }
    ForwardRef(call);
    if (gradient.size() == 0) return;

    for (const od::Record& variable : variables) builder.AddState(variable);
    rows ? builder.LaunchSparse(call, kernel_, *rows, dims) : builder.LaunchDense(call, kernel_);
  }

 private:
  static double ValueOf(od::Tensor scalar) {
    switch (scalar.dtype()) {
      case OD_FLOAT32: return od::In<float>(scalar)[0];
      case OD_FLOAT64: return od::In<double>(scalar)[0];
      case OD_FLOAT16: return od::In<od::Half>(scalar)[0];
      case OD_BFLOAT16: return od::In<od::BFloat16>(scalar)[0];
      default: return static_cast<double>(scalar.Index(0));
    }
  }

  // Ftrl's option does away with dividing by lr, which may then be zero.
  double Checked(od::Tensor scalar, std::string_view name) const {
    const double value = ValueOf(scalar);
    if (!form_.checks_ranges) return value;
    if (name == "lr_power") {
      od::Require(value <= 0, name, " must be 0 or less, but is ", value);
    } else if (name == "lr" && !option_) {
      od::Require(value > 0, name, " must be positive, but is ", value);
    } else {
      od::Require(value >= 0, name, " must be 0 or more, but is ", value);
    }
    return value;
  }

  void CheckRows(od::Dims dims, od::Tensor gradient, od::Tensor indices) const {
    od::Require(!dims.empty(), "var is a scalar, which has no rows to update");
    indices.RequireRank(1, "indices");
    od::DimVector wanted(dims);
    wanted[0] = indices.size();
    RequireDims(gradient, wanted, "with a row for each of the indices, grad");
    od::Require(
        od::Product(dims.subspan(1)) > 0 || (form_.rule.family->traits & update::kNoEmptyRows) == 0,
        "var has shape ", dims, ", so its rows have no elements");
  }

  const Form& form_;
  Kernel kernel_;
  bool option_;
};

template <KernelFinder kFind>
void Assign(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, od::Access::kWrite);
  RequireDims(value, ReadVariable(variable, value.dtype()).dims(), "value");
  ForwardRef(call);
  if (value.size() == 0) return;
  Builder builder(value);
  builder.AddState(variable);
  builder.LaunchDense(call, kFind(value.dtype()));
}

template <KernelFinder kFind>
void Scatter(od::Call& call, od::Tensor /*handle*/, od::Tensor indices, od::Tensor updates) {
  const od::Record variable = call.Handle(0);
  call.Lock(variable, od::Access::kWrite);
  RequireMinRank(ReadVariable(variable, updates.dtype()), 1, "the variable");
  const od::DimVector dims(variable.Read().dims());
  od::DimVector wanted(indices.dims());
  wanted.append(od::Dims(dims).subspan(1));
  if (updates.rank() > 0) RequireDims(updates, wanted, "updates");
  const od::Tensor rows = UploadIndices(call, indices, dims[0], "indices");
  ForwardRef(call);
  if (indices.size() == 0 || od::Product(dims) == 0) return;
  Builder builder(updates);
  builder.AddState(variable);
  builder.LaunchSparse(call, kFind(updates.dtype()), rows, dims, updates.rank() == 0);
}

void RegisterForm(od::Plugin& plugin, const RuleKernel& rule, bool sparse) {
  if (rule.find == nullptr) return;
  const Form& form = plugin.Keep(Form(rule, sparse));
  uint64_t host_inputs = sparse ? od::Args(form.gradient + 1) : 0;
  for (const size_t input : form.scalars) host_inputs |= form.IsOnHost(input) ? od::Args(input) : 0;
  for (const std::string_view prefix : {"", "Resource"}) {
    if (prefix.empty() && (rule.family->traits & update::kResourceOnly) != 0) continue;
    const std::string op = od::Text(prefix, sparse ? "SparseApply" : "Apply", rule.family->name);
    plugin.KernelWith<Optimizer>(op.c_str(), {kFloats}, &form, OnGpu(host_inputs));
  }
}

}  // namespace

void RegisterUpdates(od::Plugin& plugin) {
  for (const RuleKernel& rule : DenseRules()) RegisterForm(plugin, rule, false);
  for (const RuleKernel& rule : SparseRules()) RegisterForm(plugin, rule, true);

  constexpr auto kCounts = od::kFloats + od::Types<int64_t>{};
  constexpr od_constraint kRef = od::Where("T", kCounts);
  constexpr od_constraint kResource = od::Where("dtype", kCounts);
  plugin.Kernel<Assign<AssignAddKernel>>("AssignAdd", {kRef}, OnGpu());
  plugin.Kernel<Assign<AssignSubKernel>>("AssignSub", {kRef}, OnGpu());
  plugin.Kernel<Assign<AssignAddKernel>>("AssignAddVariableOp", {kResource}, OnGpu());
  plugin.Kernel<Assign<AssignSubKernel>>("AssignSubVariableOp", {kResource}, OnGpu());

  constexpr od::Residence kScatter = OnGpu(od::Args(1));
  constexpr od_constraint kHeld = od::Where("dtype", od::kFloats);
  plugin.Kernel<Scatter<ScatterAddKernel>>("ScatterAdd", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterSubKernel>>("ScatterSub", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterUpdateKernel>>("ScatterUpdate", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterAddKernel>>("ResourceScatterAdd", {kHeld}, kScatter);
  plugin.Kernel<Scatter<ScatterSubKernel>>("ResourceScatterSub", {kHeld}, kScatter);
  plugin.Kernel<Scatter<ScatterUpdateKernel>>("ResourceScatterUpdate", {kHeld}, kScatter);
}

}  // namespace gpu
