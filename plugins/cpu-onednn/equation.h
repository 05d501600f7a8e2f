// Products in Einstein's notation, which also covers the transposes around them.
#pragma once

#include <opdock/plugin/node.hpp>

namespace tuned {

// A label for each axis of the two operands and of the result. None repeats in one of them.
struct Equation {
  static constexpr char kEllipsis = '.';

  // Nothing for what another kernel must run or refuse: a label that repeats, or that only one part
  // has.
  static std::optional<Equation> Parse(std::string_view text);
  // That of a batch of products whose operands have this rank.
  static Equation OfBatch(int rank, bool transposes_a, bool transposes_b);

  std::string a, b, c;
};

inline bool Has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

// An operand's size and stride for each label. An ellipsis counts as one axis.
class Layout {
 public:
  // It keeps both arguments' pointers.
  Layout(std::string_view labels, od::Dims dims);

  od::Dims open_dims() const { return open_dims_; }
  int64_t Size(std::string_view labels) const;
  int64_t Size(char label) const { return Size({&label, 1}); }
  // Of the last of some adjacent labels; 0 if the operand lacks it.
  int64_t Stride(std::string_view labels) const;
  int64_t Stride(char label) const { return Stride({&label, 1}); }

  // Fails unless the labels that both have are of the same sizes.
  void RequireAgreement(const Layout& other) const;
  // The dims of a result with these labels, each of which is in this operand or the other.
  od::DimVector ResultDims(const Layout& other, std::string_view labels) const;

 private:
  std::string_view labels_;
  od::Dims dims_;
  od::DimVector sizes_;
  od::Dims open_dims_;
};

}  // namespace tuned
