// Reading and updating slices by index, in tensors and variables. Repeated indices apply in order.
#include <numeric>
#include <utility>

#include "arrays/families.h"
#include "common/strided_slice.h"
#include "drivers/combine.h"
#include "drivers/copy.h"
#include "drivers/rows.h"
#include "drivers/text.h"

namespace portable {
namespace {

// Indices whose last axis holds coordinates along the first axes of a tensor of shape `dims`.
struct Coordinates {
  // Coordinates outside the tensor fail, or give the row -1 if `ignores_bad`.
  Coordinates(od::Call& call, od::Tensor indices, od::Dims dims, bool ignores_bad,
              bool vector_is_column = false) {
    RequireMinRank(indices, 1, "indices");
    const bool is_column = vector_is_column && indices.rank() == 1;
    const int64_t depth = is_column ? 1 : indices.dims().back();
    od::Require(depth <= std::ssize(dims), "indices of ", depth,
                " coordinates are too long for shape ", dims);
    batch = is_column ? indices.dims() : indices.dims().first(indices.rank() - 1);
    slice = dims.subspan(depth);
    rows = call.Scratch<int64_t>(od::Product(batch));
    const int64_t* next = ElementsAs<int64_t>(call, indices);
    for (size_t i = 0; i < rows.size(); ++i, next += depth) {
      int64_t row = 0;
      for (int64_t axis = 0; axis < depth && row >= 0; ++axis) {
        row = next[axis] >= 0 && next[axis] < dims[axis] ? row * dims[axis] + next[axis] : -1;
      }
      od::Require(row >= 0 || ignores_bad, "indices[", i, "] = ", od::Dims(next, depth),
                  " is outside shape ", dims);
      rows[i] = row;
    }
  }

  od::Dims batch;
  od::Dims slice;
  std::span<int64_t> rows;
};

// What input 0 stands for: a tensor, which an update copies to the output, or a variable.
class Subject {
 public:
  Subject(od::Call& call, bool is_variable, od_dtype dtype, od::Access access)
      : call_(call), value_(call.input(0)) {
    if (!is_variable) return;
    variable_ = call.Handle(0);
    call.Lock(*variable_, access);
    value_ = ReadVariable(*variable_, dtype);
  }

  od::Tensor value() const { return value_; }
  // This ends the life of value().
  std::byte* Edit() const {
    if (!variable_) return EditInput(call_).mutable_bytes();
    if (call_.output_count() > 0) call_.OutputHandle(0, *variable_);
    return variable_->Write().mutable_bytes();
  }

 private:
  od::Call& call_;
  od::Tensor value_;
  std::optional<od::Record> variable_;
};

struct IndexKernel {
  explicit IndexKernel(const od::Node& node, const Combiner& how = Combiner::kReplace)
      : combiner(how), is_variable(node.op().starts_with("Resource") || node.output(0).is_ref()) {
    const std::string_view policy =
        node.Has("bad_indices_policy") ? node.Str("bad_indices_policy") : "";
    ignores_bad = policy == "IGNORE";
    od::Require(ignores_bad || policy.empty() || policy == "DEFAULT" || policy == "ERROR",
                "bad_indices_policy must be DEFAULT, ERROR or IGNORE, but is '", policy, "'");
  }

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

class GatherNd : IndexKernel {
 public:
  explicit GatherNd(const od::Node& node) : IndexKernel(node), dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor /*params*/, od::Tensor indices) const {
    const od::Tensor params = Subject(call, is_variable, dtype_, od::Access::kRead).value();
    RequireMinRank(params, 1, "params");
    const Coordinates at(call, indices, params.dims(), ignores_bad);
    const od::DimVector dims = JoinDims(at.batch, at.slice);
    const od::MutableTensor output = ignores_bad ? ZeroOutput(call, 0, dims) : call.Output(0, dims);
    PickRows(call, params.bytes(), at.rows, od::Product(at.slice) * ElementSize(params),
             output.mutable_bytes());
  }

 private:
  od_dtype dtype_;
};

struct UpdateNd : IndexKernel {
  using IndexKernel::IndexKernel;
  void operator()(od::Call& call, od::Tensor /*subject*/, od::Tensor indices,
                  od::Tensor updates) const {
    const Subject subject(call, is_variable, updates.dtype(), od::Access::kWrite);
    const Coordinates at = Targets(call, indices, updates, subject.value().dims());
    CombinerFor(updates, at.slice).Scatter(updates.bytes(), at.rows, subject.Edit());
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
    const Subject subject(call, is_variable, updates.dtype(), od::Access::kWrite);
    const od::Tensor value = subject.value();
    RequireMinRank(value, 1, "the variable");
    const od::Dims row = value.dims().subspan(1);
    if (updates.rank() > 0) RequireDims(updates, JoinDims(indices.dims(), row), "updates");
    const std::span<const int64_t> rows = IndicesBelow(call, indices, value.dim(0), "indices");
    const RowCombiner combine = CombinerFor(updates, row);
    if (updates.rank() > 0 || rows.empty())
      return combine.Scatter(updates.bytes(), rows, subject.Edit());
    const int64_t width = RowBytes(value);
    std::byte* repeated = call.Scratch<std::byte>(width).data();
    Repeat(updates.bytes(), ElementSize(updates), repeated, od::Product(row));
    std::byte* target = subject.Edit();
    for (const int64_t at : rows) combine(target + at * width, repeated);
  }
};

class AssignSlice : IndexKernel {
 public:
  explicit AssignSlice(const od::Node& node) : IndexKernel(node), masks_(node) {}

  void operator()(od::Call& call, od::Tensor /*subject*/, od::Tensor begin, od::Tensor end,
                  od::Tensor strides, od::Tensor value) const {
    const Subject subject(call, is_variable, value.dtype(), od::Access::kWrite);
    const od::Dims dims = subject.value().dims();
    const common::SliceGeometry slice = masks_.Resolve(dims, begin, end, strides);
    Layout to{.strides = DenseStrides(dims)};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      to.first += slice.begin[axis] * to.strides[axis];
      to.strides[axis] *= slice.stride[axis];
    }
    const std::byte* source = Broadcast(call, value, slice.shape);
    CopyBox(call, slice.length, ElementSize(value), source, {.strides = DenseStrides(slice.length)},
            subject.Edit(), to);
  }

 private:
  static const std::byte* Broadcast(od::Call& call, od::Tensor value, od::Dims dims) {
    if (od::SameDims(value.dims(), dims)) return value.bytes();
    const od::DimVector strides = DenseStrides(value.dims());
    Layout from{.strides = od::DimVector(dims.size(), 0)};
    for (int64_t axis = 0, at = std::ssize(dims) - value.rank(); axis < value.rank();
         ++axis, ++at) {
      if (value.dim(axis) == 1) continue;
      od::Require(at >= 0 && value.dim(axis) == dims[at], "a value of shape ", value.dims(),
                  " does not broadcast to the slice's shape, ", dims);
      from.strides[at] = strides[axis];
    }
    std::byte* full = call.Scratch<std::byte>(od::Product(dims) * ElementSize(value)).data();
    CopyBox(call, dims, ElementSize(value), value.bytes(), from, full,
            {.strides = DenseStrides(dims)});
    return full;
  }

  common::SliceMasks masks_;
};

}  // namespace

void RegisterScatters(od::Plugin& plugin) {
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
    plugin.KernelWith<UpdateRows>(od::Text("Inplace", name).c_str(), {}, &combiner);
  }
  plugin.KernelWith<UpdateNd>("ScatterNdNonAliasingAdd", {}, &kCombiners[0].second);
  plugin.Kernel<ScatterNd>("ScatterNd");
  plugin.Kernel<GatherNd>("GatherNd");
  plugin.Kernel<GatherNd>("ResourceGatherNd");
  for (const char* op :
       {"StridedSliceAssign", "ResourceStridedSliceAssign", "TensorStridedSliceUpdate"})
    plugin.Kernel<AssignSlice>(op);
}

}  // namespace portable
