// Ops that report a shape, compute with shapes, or give the same elements a new one.
#include <opdock/plugin/broadcast.hpp>
#include "drivers/rows.h"

namespace portable {
namespace {

void OutputScalar(od::Call& call, int64_t value) { OutputIndices(call, 0, {}, {&value, 1}); }

void Shapes(od::Call& call) {
  for (int i = 0; i < call.input_count(); ++i) OutputVector(call, i, call.input(i).dims());
}

void Size(od::Call& call, od::Tensor x) { OutputScalar(call, x.size()); }
void Rank(od::Call& call, od::Tensor x) { OutputScalar(call, x.rank()); }

void Reshape(od::Call& call, od::Tensor x, od::Tensor shape) {
  od::Require(shape.rank() <= 1, "shape must be a vector, but has shape ", shape.dims());
  od::DimVector dims = shape.Indices();
  int64_t* missing = nullptr;
  int64_t known = 1;  // leaves zeros out, so that -1 can be worked out for an empty tensor too
  bool empty = false;
  for (int64_t& size : dims) {
    od::Require(size >= 0 || (size == -1 && missing == nullptr), "shape ", dims,
                " may hold one -1, and no other negative size");
    if (size == -1) missing = &size;
    if (size > 0) known = CheckedMultiply(known, size);
    empty = empty || size == 0;
  }
  int64_t available = 1;
  for (const int64_t size : x.dims()) available *= empty && size == 0 ? 1 : size;
  const int64_t inferred = missing != nullptr ? available / known : 1;
  od::Require((empty ? 0 : known * inferred) == x.size(), "the ", x.size(), " elements of shape ",
              x.dims(), " do not fit shape ", dims);
  if (missing != nullptr) *missing = inferred;
  call.Share(0, x, dims);
}

void ExpandDims(od::Call& call, od::Tensor x, od::Tensor dim) {
  const int axis = Axis(OneIndex(dim, "dim"), x.rank() + 1, "dim");
  od::DimVector dims(x.dims().first(axis));
  dims.push_back(1);
  dims.append(x.dims().subspan(axis));
  call.Share(0, x, dims);
}

class Squeeze {
 public:
  explicit Squeeze(const od::Node& node) : axes_(node.Ints("squeeze_dims")) {}

  void operator()(od::Call& call, od::Tensor x) const {
    od::DimVector chosen(x.rank(), axes_.empty() ? 1 : 0);
    for (const int64_t listed : axes_) {
      const int axis = Axis(listed, x.rank());
      od::Require(x.dim(axis) == 1, "axis ", axis, " of shape ", x.dims(), " does not have size 1");
      chosen[axis] = 1;
    }
    od::DimVector dims;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (chosen[axis] == 0 || x.dim(axis) != 1) dims.push_back(x.dim(axis));
    }
    call.Share(0, x, dims);
  }

 private:
  od::DimVector axes_;
};

class EnsureShape {
 public:
  explicit EnsureShape(const od::Node& node) : shape_(node.ShapeAttr("shape")) {}

  void operator()(od::Call& call, od::Tensor input) const {
    od::Require(!shape_.has_rank() || Fits(input.dims(), shape_.dims()), "shape ", input.dims(),
                " does not fit the expected shape ", shape_.dims());
    call.Share(0, input);
  }

 private:
  od::Shape shape_;
};

void BroadcastArgs(od::Call& call, od::Tensor s0, od::Tensor s1) {
  OutputVector(call, 0, od::BroadcastDims(ShapeArgument(s0, "s0"), ShapeArgument(s1, "s1")));
}

// The axes over which to sum each operand's gradient: those where it has size 1, unless the two
// shapes are the same.
void BroadcastGradientArgs(od::Call& call, od::Tensor s0, od::Tensor s1) {
  const std::array shapes = {IndexVector(s0, "s0"), IndexVector(s1, "s1")};
  const size_t rank = od::BroadcastDims(shapes[0], shapes[1]).size();
  const bool same = od::SameDims(shapes[0], shapes[1]);
  for (int i = 0; i < 2; ++i) {
    od::DimVector axes;
    for (size_t axis = 0; axis < rank && !same; ++axis) {
      if (od::AlignedSize(shapes[i], rank, axis) == 1) axes.push_back(axis);
    }
    OutputVector(call, i, axes);
  }
}

void UnravelIndex(od::Call& call, od::Tensor indices, od::Tensor shape) {
  od::Require(indices.rank() <= 1, "indices must be a scalar or a vector");
  shape.RequireRank(1, "dims");
  const od::DimVector dims = ShapeArgument(shape, "dims");
  const std::span<const int64_t> flat = IndicesBelow(call, indices, od::Product(dims), "indices");
  const std::span<int64_t> coordinates = call.Scratch<int64_t>(dims.size() * flat.size());
  for (size_t i = 0; i < flat.size(); ++i) {
    int64_t rest = flat[i];
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis])
      coordinates[axis * flat.size() + i] = rest % dims[axis];
  }
  OutputIndices(call, 0, JoinDims(shape.dims(), indices.dims()), coordinates);
}

// Two orders of the same 4 or 5 axes, such as NHWC and NCHW.
struct FormatKernel {
  explicit FormatKernel(const od::Node& node)
      : from(node.Str("src_format")), to(node.Str("dst_format")) {
    const auto is_there_once = [&](char axis) { return std::ranges::count(to, axis) == 1; };
    od::Require((from.size() == 4 || from.size() == 5) && std::ranges::is_permutation(from, to) &&
                    std::ranges::all_of(from, is_there_once),
                "'", from, "' and '", to, "' must be orders of the same 4 or 5 axes");
  }

  std::string from;
  std::string to;
};

struct MapAxes : FormatKernel {
  using FormatKernel::FormatKernel;
  void operator()(od::Call& call, od::Tensor x) const {
    const std::span<int64_t> axes = call.Scratch<int64_t>(x.size());
    for (int64_t i = 0; i < x.size(); ++i)
      axes[i] =
          static_cast<int64_t>(to.find(from[Axis(x.Index(i), static_cast<int>(from.size()))]));
    OutputIndices(call, 0, x.dims(), axes);
  }
};

// The input has an element or a pair for each axis, or for only the spatial ones.
struct PermuteSizes : FormatKernel {
  using FormatKernel::FormatKernel;
  void operator()(od::Call& call, od::Tensor x) const {
    od::Require(x.rank() == 1 || (x.rank() == 2 && x.dim(1) == 2),
                "x must be a vector or a list of pairs, but has shape ", x.dims());
    std::string source = from;
    std::string target = to;
    if (x.dim(0) == std::ssize(from) - 2) {
      const std::string_view spatial = from.size() == 5 ? "DHW" : "HW";
      const auto is_other = [&](char axis) { return spatial.find(axis) == std::string_view::npos; };
      std::erase_if(source, is_other);
      std::erase_if(target, is_other);
    }
    od::Require(x.dim(0) == std::ssize(source), "x, of shape ", x.dims(), ", does not suit ", from);
    od::DimVector picks;
    for (const char axis : target) picks.push_back(static_cast<int64_t>(source.find(axis)));
    OutputRows(call, 0, x, picks);
  }
};

}  // namespace

void RegisterShapes(od::Plugin& plugin) {
  constexpr od::Residence kCarriesFirst{.carried_inputs = od::Args(0)};
  plugin.Kernel<Shapes>("Shape", {}, kCarriesFirst);
  plugin.Kernel<Shapes>("ShapeN", {}, kCarriesFirst);
  plugin.Kernel<Size>("Size", {}, kCarriesFirst);
  plugin.Kernel<Rank>("Rank", {}, kCarriesFirst);
  plugin.Kernel<Reshape>("Reshape", {}, kCarriesFirst);
  plugin.Kernel<ExpandDims>("ExpandDims", {}, kCarriesFirst);
  plugin.Kernel<Squeeze>("Squeeze", {}, kCarriesFirst);
  plugin.Kernel<EnsureShape>("EnsureShape", {}, kCarriesFirst);
  plugin.Kernel<BroadcastArgs>("BroadcastArgs");
  plugin.Kernel<BroadcastGradientArgs>("BroadcastGradientArgs");
  plugin.Kernel<UnravelIndex>("UnravelIndex");
  plugin.Kernel<MapAxes>("DataFormatDimMap");
  plugin.Kernel<PermuteSizes>("DataFormatVecPermute");
}

}  // namespace portable
