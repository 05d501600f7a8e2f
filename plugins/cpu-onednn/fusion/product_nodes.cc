#include "fusion/product_nodes.h"

#include <ranges>

namespace tuned {
namespace {

constexpr int kHighestRank = 8;

// Of a free Transpose, if it is a constant permutation of axes with these labels.
std::optional<od::DimVector> PermutationOf(const Fuser& fuser, int node, std::string_view labels) {
  if (!fuser.is_free(node) || fuser.graph().node(node).op() != "Transpose" ||
      fuser.is_frozen(node) || Has(labels, Equation::kEllipsis) || !fuser.Uses("transpose")) {
    return std::nullopt;
  }
  const std::optional<od::Tensor> constant = fuser.graph().node(node).input(1).constant();
  if (!constant || constant->rank() != 1) return std::nullopt;
  od::DimVector order = constant->Indices();
  if (!std::ranges::is_permutation(order, std::views::iota(int64_t{0}, std::ssize(labels))))
    return std::nullopt;
  return order;
}

int GuessRank(const Fuser& fuser, int product, int operand) {
  const od::Shape shape = fuser.graph().node(product).input(operand).shape();
  const int source = fuser.graph().source(product, operand).node;
  if (shape.has_rank() || source < 0 || fuser.graph().node(source).op() != "Transpose")
    return shape.rank();
  const std::optional<od::Tensor> order = fuser.graph().node(source).input(1).constant();
  return order ? static_cast<int>(order->size()) : od::kUnknown;
}

std::optional<Equation> EquationOf(const Fuser& fuser, int product) {
  const od::Node node = fuser.graph().node(product);
  if (node.op() == "Einsum") return Equation::Parse(node.Str("equation"));
  if (node.op() == "MatMul")
    return Equation::OfBatch(2, node.Bool("transpose_a"), node.Bool("transpose_b"));
  const std::array ranks = {GuessRank(fuser, product, 0), GuessRank(fuser, product, 1)};
  const int rank = std::ranges::max(ranks);
  if (rank < 2 || rank > kHighestRank) return std::nullopt;
  Equation equation = Equation::OfBatch(rank, node.Bool("adj_x"), node.Bool("adj_y"));
  // An operand of a lower rank serves all of the leading axes.
  if (ranks[0] >= 2) equation.a.erase(0, rank - ranks[0]);
  if (ranks[1] >= 2) equation.b.erase(0, rank - ranks[1]);
  return equation;
}

}  // namespace

bool IsFloatProduct(const od::Node& node) {
  const std::string_view op = node.op();
  const bool is_product = op == "MatMul" || op == "Einsum" || op.starts_with("BatchMatMul");
  return is_product && node.input_count() == 2 && GivesAnyFloats(node) &&
         node.input(0).dtype() == node.output(0).dtype() &&
         node.input(1).dtype() == node.output(0).dtype();
}

std::optional<ProductNodes> ProductNodes::Of(const Fuser& fuser, int node) {
  if (!fuser.is_free(node) || !IsFloatProduct(fuser.graph().node(node))) return std::nullopt;
  const std::optional<Equation> equation = EquationOf(fuser, node);
  if (!equation) return std::nullopt;
  return ProductNodes{*equation, {node}, {{{node, 0}, {node, 1}}}, node};
}

std::optional<ProductNodes> ProductNodes::WithTransposeOf(const Fuser& fuser, int operand) const {
  const int transpose = fuser.graph().source(operands[operand].node, operands[operand].index).node;
  const std::string& labels = operand == 0 ? equation.a : equation.b;
  const std::optional<od::DimVector> order = PermutationOf(fuser, transpose, labels);
  if (!order || fuser.SoleReader(transpose) == kNone) return std::nullopt;
  ProductNodes more = *this;
  std::string& before = operand == 0 ? more.equation.a : more.equation.b;
  for (size_t axis = 0; axis < labels.size(); ++axis) before[(*order)[axis]] = labels[axis];
  more.nodes.push_back(transpose);
  more.operands[operand] = {transpose, 0};
  return more;
}

std::optional<ProductNodes> ProductNodes::WithTransposeOfResult(const Fuser& fuser) const {
  const int transpose = fuser.SoleReader(last);
  const std::optional<od::DimVector> order = PermutationOf(fuser, transpose, equation.c);
  if (!order) return std::nullopt;
  ProductNodes more = *this;
  for (size_t axis = 0; axis < order->size(); ++axis)
    more.equation.c[axis] = equation.c[(*order)[axis]];
  more.nodes.push_back(more.last = transpose);
  return more;
}

}  // namespace tuned
