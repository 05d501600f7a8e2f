// Updating slices by index, in tensors and variables. Repeated indices apply in order.
#include <numeric>

#include "common/strided_slice.h"
#include "drivers/combine.h"
#include "drivers/coordinates.h"
#include "drivers/copy.h"
#include "drivers/text.h"

namespace portable {
namespace {

// What input 0 stands for: a tensor, which an update copies to the output, or a variable.
class Subject {
 public:
  Subject(od::Call& call, bool is_variable, od_dtype dtype) : call_(call), value_(call.input(0)) {
    if (!is_variable) return;
    variable_ = LockVariable(call, od::Access::kWrite);
    value_ = ReadVariable(*variable_, dtype);
  }

  od::Tensor value() const { return value_; }
  // Edit would cost such a variable a copy of all its text.
  bool is_text_variable() const { return variable_ && value_.dtype() == OD_STRING; }

  // These three end the life of value().
  std::byte* Edit() const {
    if (!variable_) return EditInput(call_).mutable_bytes();
    OutputVariable();
    return variable_->Write().mutable_bytes();
  }
  RowWriter EditText(int64_t row_bytes) const {
    OutputVariable();
    return {*variable_, 0, row_bytes};
  }
  // Folds rows of `source`, which lie `step` bytes apart, into `rows`. A negative row is dropped.
  void Scatter(const RowCombiner& combine, const std::byte* source, int64_t step,
               std::span<const int64_t> rows) const {
    if (is_text_variable()) {  // strings can only be replaced
      const RowWriter target = EditText(combine.bytes());
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        if (rows[i] >= 0) target.Set(rows[i], source + i * step);
      }
      return;
    }
    std::byte* target = Edit();
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (rows[i] >= 0) combine(target + rows[i] * combine.bytes(), source + i * step);
    }
  }

 private:
  void OutputVariable() const {
    if (call_.output_count() > 0) call_.OutputHandle(0, *variable_);
  }

  od::Call& call_;
  od::Tensor value_;
  std::optional<od::Record> variable_;
};

struct IndexKernel {
  explicit IndexKernel(const od::Node& node, const Combiner& how = Combiner::kReplace)
      : combiner(how),
        is_variable(node.op().starts_with("Resource") || node.output(0).is_ref()),
        ignores_bad(IgnoresBadIndices(node)) {}

  // Adding bools is or-ing them, which is the larger of two bytes.
  RowCombiner CombinerFor(od::Tensor updates, od::Dims slice) const {
    if (combiner == Combiner::kDivide) RequireDivisors(updates);
    if (updates.dtype() != OD_BOOL) return {combiner, updates.dtype(), od::Product(slice)};
    od::Require(combiner != Combiner::kSubtract, "bools cannot be subtracted");
    return {combiner == Combiner::kAdd ? Combiner::kMax : combiner, OD_UINT8, od::Product(slice)};
  }

  // A vector is one set of coordinates if the updates are one slice, and else a column of indices.
  Coordinates Targets(od::Call& call, od::Tensor indices, od::Tensor updates, od::Dims dims) const {
    const bool is_one_set = indices.size() <= std::ssize(dims) &&
                            od::SameDims(updates.dims(), dims.subspan(indices.size()));
    const Coordinates at(call, indices, dims, ignores_bad, !is_one_set);
    RequireDims(updates, JoinDims(at.batch, at.slice), "updates");
    return at;
  }

  Combiner combiner;
  bool is_variable;
  bool ignores_bad;
};

struct UpdateNd : IndexKernel {
  using IndexKernel::IndexKernel;
  void operator()(od::Call& call, od::Tensor /*subject*/, od::Tensor indices,
                  od::Tensor updates) const {
    const Subject subject(call, is_variable, updates.dtype());
    const Coordinates at = Targets(call, indices, updates, subject.value().dims());
    const RowCombiner combine = CombinerFor(updates, at.slice);
    subject.Scatter(combine, updates.bytes(), combine.bytes(), at.rows);
  }
};

// Adds rows of strings, which joins them, to the rows `rows` of `target`, whose strings are empty.
// It measures first, so that each byte is copied once.
void JoinRows(od::Call& call, Strings updates, std::span<const int64_t> rows, int64_t width,
              od::Out<od::String> target) {
  const auto for_each_update = [&](const auto& visit) {
    for (int64_t i = 0; i < updates.size(); ++i) {
      const int64_t row = rows[i / width];
      if (row >= 0) visit(row * width + i % width, updates[i].view());
    }
  };
  // First the length of each result, and then the place of its next piece.
  const std::span<size_t> ends = ZeroScratch<size_t>(call, target.size());
  for_each_update([&](int64_t at, std::string_view piece) { ends[at] += piece.size(); });
  char* bytes = call.Scratch<char>(std::reduce(ends.begin(), ends.end())).data();
  size_t start = 0;
  for (int64_t at = 0; at < target.size(); ++at) {
    target[at] = std::string_view(bytes + start, ends[at]);
    start += std::exchange(ends[at], start);
  }
  for_each_update([&](int64_t at, std::string_view piece) {
    ends[at] += piece.copy(bytes + ends[at], piece.size());
  });
}

struct ScatterNd : IndexKernel {
  explicit ScatterNd(const od::Node& node) : IndexKernel(node, Combiner::kAdd) {}
  void operator()(od::Call& call, od::Tensor indices, od::Tensor updates, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::DimVector dims = ShapeArgument(shape, "shape");
    const Coordinates at = Targets(call, indices, updates, dims);
    const od::MutableTensor output = ZeroOutput(call, 0, dims);
    if (updates.dtype() == OD_STRING) {
      JoinRows(call, updates, at.rows, od::Product(at.slice), output);
    } else {
      CombinerFor(updates, at.slice).Scatter(updates.bytes(), at.rows, output.mutable_bytes());
    }
  }
};

// A scalar update serves every element of the rows.
struct UpdateRows : IndexKernel {
  using IndexKernel::IndexKernel;
  void operator()(od::Call& call, od::Tensor /*subject*/, od::Tensor indices,
                  od::Tensor updates) const {
    const Subject subject(call, is_variable, updates.dtype());
    const od::Tensor value = subject.value();
    RequireMinRank(value, 1, "the variable");
    const od::Dims row = value.dims().subspan(1);
    if (updates.rank() > 0) RequireDims(updates, JoinDims(indices.dims(), row), "updates");
    const std::span<const int64_t> rows = IndicesBelow(call, indices, value.dim(0), "indices");
    const RowCombiner combine = CombinerFor(updates, row);
    if (updates.rank() > 0 || rows.empty())
      return subject.Scatter(combine, updates.bytes(), combine.bytes(), rows);
    std::byte* repeated = call.Scratch<std::byte>(combine.bytes()).data();
    Repeat(updates.bytes(), ElementSize(updates), repeated, od::Product(row));
    subject.Scatter(combine, repeated, 0, rows);
  }
};

// The Inplace ops count their rows modulo the first size, so that -1 is the last.
struct InplaceRows : IndexKernel {
  using IndexKernel::IndexKernel;
  void operator()(od::Call& call, od::Tensor x, od::In<int32_t> indices, od::Tensor updates) const {
    RequireMinRank(x, 1, "x");
    indices.RequireRank(1, "i");
    const od::Dims row = x.dims().subspan(1);
    RequireDims(updates, JoinDims(indices.dims(), row), "v");
    const int64_t size = x.dim(0);
    const std::span<int64_t> rows = call.Scratch<int64_t>(size > 0 ? indices.size() : 0);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = (indices[i] % size + size) % size;
    const RowCombiner combine = CombinerFor(updates, row);
    Subject(call, is_variable, updates.dtype())
        .Scatter(combine, updates.bytes(), combine.bytes(), rows);
  }
};

class AssignSlice : IndexKernel {
 public:
  explicit AssignSlice(const od::Node& node) : IndexKernel(node), masks_(node) {}

  void operator()(od::Call& call, od::Tensor /*subject*/, od::Tensor begin, od::Tensor end,
                  od::Tensor strides, od::Tensor value) const {
    const Subject subject(call, is_variable, value.dtype());
    const od::Dims dims = subject.value().dims();
    const common::SliceGeometry slice = masks_.Resolve(dims, begin, end, strides);
    const Layout to = Within(dims, slice.begin, slice.stride);
    const std::byte* source = Broadcast(call, value, slice.shape);
    if (subject.is_text_variable())
      return AssignText(source, slice.length, to, subject.EditText(sizeof(od::String)));
    CopyBox(call, slice.length, ElementSize(value), source, {.strides = DenseStrides(slice.length)},
            subject.Edit(), to);
  }

 private:
  static void AssignText(const std::byte* source, od::Dims box, const Layout& to,
                         const RowWriter& target) {
    for (int64_t i = 0, count = od::Product(box); i < count; ++i) {
      int64_t at = to.first;
      for (int64_t axis = std::ssize(box) - 1, rest = i; rest > 0; rest /= box[axis--])
        at += rest % box[axis] * to.strides[axis];
      target.Set(at, source + i * sizeof(od::String));
    }
  }

  static const std::byte* Broadcast(od::Call& call, od::Tensor value, od::Dims dims) {
    if (od::SameDims(value.dims(), dims)) return value.bytes();
    od::Dims own = value.dims();
    while (own.size() > dims.size() && own[0] == 1) own = own.subspan(1);
    od::Require(BroadcastsTo(own, dims), "a value of shape ", value.dims(),
                " does not broadcast to the slice's shape, ", dims);
    const Layout from{.strides = BroadcastStrides(own, dims.size())};
    std::byte* full = call.Scratch<std::byte>(od::Product(dims) * ElementSize(value)).data();
    CopyBox(call, dims, ElementSize(value), value.bytes(), from, full,
            {.strides = DenseStrides(dims)});
    return full;
  }

  common::SliceMasks masks_;
};

}  // namespace

void RegisterScatter(od::Plugin& plugin) {
  using Named = std::pair<std::string_view, Combiner>;
  static constexpr std::array kCombiners = {
      Named{"Add", Combiner::kAdd},      Named{"Update", Combiner::kReplace},
      Named{"Sub", Combiner::kSubtract}, Named{"Max", Combiner::kMax},
      Named{"Min", Combiner::kMin},      Named{"Mul", Combiner::kMultiply},
      Named{"Div", Combiner::kDivide}};
  for (const auto& [name, combiner] : kCombiners) {
    for (const char* family : {"Scatter", "ResourceScatter"})
      plugin.KernelWith<UpdateRows>(od::Text(family, name).c_str(), {}, &combiner);
    if (name == "Mul" || name == "Div") continue;
    for (const char* family : {"TensorScatter", "ScatterNd", "ResourceScatterNd"}) {
      plugin.KernelWith<UpdateNd>(od::Text(family, name).c_str(), {}, &combiner);
    }
    if (name == "Max" || name == "Min") continue;
    plugin.KernelWith<InplaceRows>(od::Text("Inplace", name).c_str(), {}, &combiner);
  }
  plugin.KernelWith<UpdateNd>("ScatterNdNonAliasingAdd", {}, &kCombiners[0].second);
  plugin.Kernel<ScatterNd>("ScatterNd");
  for (const char* op :
       {"StridedSliceAssign", "ResourceStridedSliceAssign", "TensorStridedSliceUpdate"})
    plugin.Kernel<AssignSlice>(op);
}

}  // namespace portable
