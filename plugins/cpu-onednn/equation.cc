#include "equation.h"

namespace tuned {

std::optional<Equation> Equation::Parse(std::string_view text) {
  Equation equation;
  const std::array parts = {&equation.a, &equation.b, &equation.c};
  const std::array<std::string_view, 2> separators = {",", "->"};
  for (size_t part = 0; !text.empty();) {
    if (part < separators.size() && text.starts_with(separators[part])) {
      text.remove_prefix(separators[part++].size());
      continue;
    }
    const char label = text[0];
    const bool is_ellipsis = text.starts_with("...");
    const bool is_letter = (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
    if ((!is_letter && !is_ellipsis) || Has(*parts[part], label)) return std::nullopt;
    *parts[part] += label;
    text.remove_prefix(is_ellipsis ? 3 : 1);
  }
  const auto& [a, b, c] = equation;
  const auto is_shared = [&](char label) {
    return std::ranges::count_if(parts,
                                 [&](const std::string* part) { return Has(*part, label); }) >= 2;
  };
  if (c.empty() || !std::ranges::all_of(a + b + c, is_shared) ||
      (Has(a, kEllipsis) && Has(b, kEllipsis)))
    return std::nullopt;
  return equation;
}

Equation Equation::OfBatch(int rank, bool transposes_a, bool transposes_b) {
  std::string batch;
  for (int axis = 0; axis + 2 < rank; ++axis) batch += static_cast<char>('A' + axis);
  return {batch + (transposes_a ? "km" : "mk"), batch + (transposes_b ? "nk" : "kn"), batch + "mn"};
}

Layout::Layout(std::string_view labels, od::Dims dims) : labels_(labels), dims_(dims) {
  const bool is_open = Has(labels, Equation::kEllipsis);
  od::Require(is_open ? dims.size() + 1 >= labels.size() : dims.size() == labels.size(),
              "an operand of shape ", dims, " does not fit the labels '", labels, "'");
  const size_t open_rank = dims.size() + 1 - labels.size();
  for (const char label : labels) {
    const od::Dims axes = dims.first(label == Equation::kEllipsis ? open_rank : 1);
    if (label == Equation::kEllipsis) open_dims_ = axes;
    sizes_.push_back(od::Product(axes));
    dims = dims.subspan(axes.size());
  }
}

int64_t Layout::Size(std::string_view labels) const {
  int64_t size = 1;
  for (const char label : labels) size *= sizes_[labels_.find(label)];
  return size;
}

int64_t Layout::Stride(std::string_view labels) const {
  if (labels.empty() || !Has(labels_, labels.back())) return 0;
  return Size(labels_.substr(labels_.find(labels.back()) + 1));
}

void Layout::RequireAgreement(const Layout& other) const {
  for (const char& label : labels_) {
    od::Require(!Has(other.labels_, label) || Size(label) == other.Size(label), "label '",
                std::string_view(&label, 1), "' has different sizes in shapes ", dims_, " and ",
                other.dims_);
  }
}

od::DimVector Layout::ResultDims(const Layout& other, std::string_view labels) const {
  od::DimVector dims;
  for (const char label : labels) {
    const Layout& owner = Has(labels_, label) ? *this : other;
    if (label == Equation::kEllipsis) {
      dims.append(owner.open_dims());
    } else {
      dims.push_back(owner.Size(label));
    }
  }
  return dims;
}

}  // namespace tuned
