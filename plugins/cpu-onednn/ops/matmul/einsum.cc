// Einsum, for the equations that are matrix products of the operands as they lie in memory. That
// covers dense layers and attention, with no transposed copy.

#include "gemm.h"

namespace tuned {
namespace {

constexpr char kEllipsis = '.';

bool Has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

// An operand's size and stride for each label. An ellipsis counts as one axis.
class Layout {
 public:
  Layout(std::string_view labels, od::Dims dims) : labels_(labels) {
    const bool is_open = Has(labels, kEllipsis);
    od::Require(is_open ? dims.size() + 1 >= labels.size() : dims.size() == labels.size(),
                "an operand of shape ", dims, " does not fit the labels '", labels, "'");
    const size_t open_rank = dims.size() + 1 - labels.size();
    for (const char label : labels) {
      const od::Dims axes = dims.first(label == kEllipsis ? open_rank : 1);
      if (label == kEllipsis) open_dims_ = axes;
      sizes_.push_back(od::Product(axes));
      dims = dims.subspan(axes.size());
    }
  }

  od::Dims open_dims() const { return open_dims_; }
  int64_t Size(std::string_view labels) const {
    int64_t size = 1;
    for (const char label : labels) size *= sizes_[labels_.find(label)];
    return size;
  }
  // Of the last of some adjacent labels; 0 if the operand lacks it.
  int64_t Stride(std::string_view labels) const {
    return labels.empty() || !Has(labels_, labels.back())
               ? 0
               : Size(labels_.substr(labels_.find(labels.back()) + 1));
  }

 private:
  std::string_view labels_;
  od::DimVector sizes_;
  od::Dims open_dims_;
};

class Einsum {
 public:
  Einsum(const od::Node& node, const Context& context) : gemm_(context) {
    if (node.input_count() != 2 || !Parse(node.Str("equation")) || !FindProduct())
      od::Decline("the equation is no plain batch of matrix products");
  }

  void operator()(od::Call& call) {
    const od::In<float> x = call.input(1 - b_input_);
    const od::In<float> y = call.input(b_input_);
    const Layout a(a_, x.dims());
    const Layout b(b_, y.dims());
    for (const char& label : a_) {
      const std::string_view one(&label, 1);
      od::Require(!Has(b_, label) || a.Size(one) == b.Size(one), "label '", one,
                  "' has different sizes in shapes ", call.input(0).dims(), " and ",
                  call.input(1).dims());
    }
    od::DimVector dims;
    for (const char& label : c_) {
      const Layout& owner = Has(a_, label) ? a : b;
      label == kEllipsis ? dims.append(owner.open_dims()) : dims.push_back(owner.Size({&label, 1}));
    }
    const od::Out<float> result = call.Output<float>(0, dims);
    if (x.size() == 0 || y.size() == 0) return std::fill(result.begin(), result.end(), 0.F);

    const Layout c(c_, dims);
    Gemm::Batch batch;
    for (const char& label : c_) {
      const std::string_view one(&label, 1);
      if (!Has(m_, label) && !Has(n_, label))
        batch.Add(c.Size(one), a.Stride(one), b.Stride(one), c.Stride(one));
    }
    const bool is_transposed = !b_.ends_with(n_);
    gemm_.Run(call,
              {.m = c.Size(m_),
               .n = c.Size(n_),
               .k = a.Size(k_),
               .a = x.data(),
               .a_rows = {m_.empty() ? x.size() : a.Stride(m_)},
               .a_cols = {a.Stride(k_)},
               .b = y.data(),
               .b_stride = b.Stride(is_transposed ? n_ : k_),
               .b_transposed = is_transposed,
               .c = result.data(),
               .c_stride = m_.empty() ? c.Size(n_) : c.Stride(m_)},
              batch, y);
  }

 private:
  // False for what another kernel must run or refuse: a label that repeats, or that only one part
  // has.
  bool Parse(std::string_view equation) {
    const std::array parts = {&a_, &b_, &c_};
    const std::array<std::string_view, 2> separators = {",", "->"};
    for (size_t part = 0; !equation.empty();) {
      const bool separates = part < separators.size() && equation.starts_with(separators[part]);
      const size_t length = separates                     ? separators[part++].size()
                            : equation.starts_with("...") ? 3
                                                          : 1;
      const char label = equation[0];
      equation.remove_prefix(length);
      if (separates) continue;
      const bool is_letter = (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
      if ((!is_letter && length != 3) || Has(*parts[part], label)) return false;
      *parts[part] += label;
    }
    const auto is_shared = [&](char label) {
      return int{Has(a_, label)} + int{Has(b_, label)} + int{Has(c_, label)} >= 2;
    };
    return !c_.empty() && std::ranges::all_of(a_ + b_ + c_, is_shared) &&
           !(Has(a_, kEllipsis) && Has(b_, kEllipsis));
  }

  // The last run of the result's labels that are adjacent in `owner` too, and that `other` lacks.
  std::string LastRun(const std::string& owner, const std::string& other) const {
    std::string run;
    for (size_t i = c_.size(); i-- > 0;) {
      const bool fits = !Has(other, c_[i]) && owner.find(c_[i] + run) != std::string::npos;
      if (!fits && !run.empty()) break;
      if (fits) run.insert(run.begin(), c_[i]);
    }
    return run;
  }

  bool FindProduct() {
    if (Has(a_, c_.back())) std::swap(a_, b_), b_input_ = 0;
    n_ = LastRun(b_, a_);
    m_ = LastRun(a_, b_);
    std::ranges::copy_if(a_, std::back_inserter(k_), [&](char label) { return !Has(c_, label); });
    const auto holds_k = [&](const std::string& labels) {
      return labels.find(k_) != std::string::npos;
    };
    return !n_.empty() && c_.ends_with(n_) && !k_.empty() && holds_k(a_) && holds_k(b_) &&
           (b_.ends_with(n_) || b_.ends_with(k_));
  }

  Gemm gemm_;
  std::string a_, b_, c_;  // the labels of the operands and of the result
  std::string m_, n_, k_;  // those of the rows, the columns and the sum; the rest are the batch's
  int b_input_ = 1;
};

}  // namespace

void RegisterMatmulEinsum(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<Einsum>("Einsum", {kFloat32}, &context);
}

}  // namespace tuned
