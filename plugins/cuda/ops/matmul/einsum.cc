// Einsum as one batch of matrix products. The labels fall into four groups: those of the batch, of
// the rows, of the columns and of the sum. A tensor is copied only if its strides do not let cuBLAS
// see it as such matrices.
#include "common/einsum.h"

#include "drivers/copy.h"
#include "drivers/gemm.h"

namespace gpu {
namespace {

bool Has(od::Dims labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

// The three groups of labels that one tensor has.
struct Groups {
  od::Dims batch, rows, cols;
};

// A dense tensor with a label for each axis. Axes of size 1 have no bearing, and are left out.
class Term {
 public:
  Term(od::Tensor tensor, od::Dims labels) : tensor_(tensor) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.dim(axis) == 1) continue;
      labels_.push_back(labels[axis]);
      dims_.push_back(tensor.dim(axis));
    }
    strides_ = DenseStrides(dims_);
  }

  od::Dims labels() const { return labels_; }
  int64_t SizeOf(od::Dims group) const {
    int64_t size = 1;
    for (const int64_t label : group) size *= dims_[AxisOf(label)];
    return size;
  }

  std::optional<Matrices> AsMatrices(const Groups& groups) const {
    for (const od::Dims group : {groups.batch, groups.rows, groups.cols}) {
      for (size_t i = 1; i < group.size(); ++i) {
        if (AxisOf(group[i]) != AxisOf(group[i - 1]) + 1) return std::nullopt;
      }
    }
    const Matrices matrices = MatricesOf(groups);
    if (!BlasLayout::Of(matrices, SizeOf(groups.rows), SizeOf(groups.cols))) return std::nullopt;
    return matrices;
  }
  // For groups whose labels are neighbours.
  Matrices MatricesOf(const Groups& groups) const {
    const auto stride = [&](od::Dims group) {
      return group.empty() ? 0 : strides_[AxisOf(group.back())];
    };
    return {Address(tensor_), stride(groups.batch), stride(groups.rows), stride(groups.cols)};
  }

  // Room for its elements in the order of the groups.
  Term Arranged(const od::Call& call, const Groups& groups) const {
    const od::DimVector order = JoinDims(JoinDims(groups.batch, groups.rows), groups.cols);
    od::DimVector dims;
    for (const int64_t label : order) dims.push_back(dims_[AxisOf(label)]);
    return {call.Temporary(tensor_.dtype(), dims), order};
  }

  void CopyFrom(const od::Call& call, const Term& source) const {
    View from{Address(source.tensor_)};
    for (const int64_t label : labels_)
      from.strides.push_back(source.strides_[source.AxisOf(label)]);
    CopyStrided(call, tensor_.dtype(), dims_, from, {Address(tensor_), strides_});
  }

 private:
  size_t AxisOf(int64_t label) const { return std::ranges::find(labels_, label) - labels_.begin(); }

  od::Tensor tensor_;
  od::DimVector labels_, dims_, strides_;
};

Matrices FactorOf(const od::Call& call, const Term& term, const Groups& groups) {
  if (const std::optional<Matrices> direct = term.AsMatrices(groups)) return *direct;
  const Term copy = term.Arranged(call, groups);
  copy.CopyFrom(call, term);
  return copy.MatricesOf(groups);
}

class Einsum {
 public:
  Einsum(const od::Node& node, const Settings& settings)
      : equation_(node.Str("equation"), node.input_count()), tf32_(CheckPrecision(node, settings)) {
    std::vector<std::string> terms = {equation_.output()};
    for (int i = 0; i < node.input_count(); ++i) terms.push_back(equation_.input(i));
    for (const std::string& term : terms) {
      for (const char letter : term) {
        if (letter == common::EinsumEquation::kEllipsis) continue;
        const auto has_it = [&](const std::string& other) {
          return other.find(letter) != std::string::npos;
        };
        if (std::ranges::count(term, letter) > 1 || std::ranges::count_if(terms, has_it) == 1)
          od::Decline("the equation takes a diagonal, or sums over one input alone");
      }
    }
  }

  void operator()(od::Call& call, od::Tensor first) const {
    const od::Tensor last = call.input(call.input_count() - 1);
    const std::array shapes = {first.dims(), last.dims()};
    const common::EinsumAxes axes = equation_.Resolve(std::span(shapes).first(call.input_count()));
    const od::Tensor output = call.Output(0, axes.SizesOf(axes.output));
    if (first.size() == 0 || last.size() == 0) return Zero(call, output);
    const Term a(first, axes.inputs[0]);
    const Term c(output, axes.output);
    if (call.input_count() == 1) return c.CopyFrom(call, a);
    Contract(call, output.dtype(), a, Term(last, axes.inputs[1]), c);
  }

 private:
  void Contract(const od::Call& call, od_dtype dtype, const Term& a, const Term& b,
                const Term& c) const {
    od::DimVector batch;
    od::DimVector rows;
    od::DimVector cols;
    od::DimVector summed;
    for (const int64_t label : c.labels()) {
      if (!Has(a.labels(), label)) {
        cols.push_back(label);
      } else {
        (Has(b.labels(), label) ? batch : rows).push_back(label);
      }
    }
    for (const int64_t label : a.labels()) {
      if (!Has(c.labels(), label)) summed.push_back(label);
    }

    const Groups of_result{batch, rows, cols};
    const bool is_direct = c.AsMatrices(of_result).has_value();
    const Term result = is_direct ? c : c.Arranged(call, of_result);
    Multiply(call, {dtype, tf32_, c.SizeOf(batch), c.SizeOf(rows), c.SizeOf(cols), a.SizeOf(summed),
                    FactorOf(call, a, {batch, rows, summed}),
                    FactorOf(call, b, {batch, summed, cols}), result.MatricesOf(of_result)});
    if (!is_direct) c.CopyFrom(call, result);
  }

  common::EinsumEquation equation_;
  bool tf32_;
};

}  // namespace

void RegisterMatmulEinsum(od::Plugin& plugin, const Settings& settings) {
  plugin.KernelWith<Einsum>("Einsum", {kFloats}, &settings, OnGpu());
}

}  // namespace gpu
