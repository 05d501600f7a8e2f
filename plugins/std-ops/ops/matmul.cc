// Products of matrices and of batches of them, and sums of products in Einstein's notation.
#include "common/einsum.h"
#include "definitions.h"

namespace std_ops {
namespace {

// The last two axes of a product. The operands' ranks are unknown, or at least 2.
Shape ProductShape(const Shape& a, bool turn_a, const Shape& b, bool turn_b) {
  const auto rows = [](const Shape& m, bool turn) { return m.dim(m.rank() - (turn ? 1 : 2)); };
  const auto columns = [&](const Shape& m, bool turn) { return rows(m, !turn); };
  MergeSizes(columns(a, turn_a), rows(b, turn_b),
             od::Text("the inner sizes of ", Show(a), " and ", Show(b)));
  return {rows(a, turn_a), columns(b, turn_b)};
}

void MatMulShape(Inference& node) {
  node.Set(0, ProductShape(WithRank(node.shape(0), 2, "a"), node.Bool("transpose_a"),
                           WithRank(node.shape(1), 2, "b"), node.Bool("transpose_b")));
}

void BatchMatMulShape(Inference& node) {
  const Shape x = WithRankAtLeast(node.shape(0), 2, "x");
  const Shape y = WithRankAtLeast(node.shape(1), 2, "y");
  const Shape x_batch = Part(x, 0, x.rank() - 2);
  const Shape y_batch = Part(y, 0, y.rank() - 2);
  const Shape batch = node.op() == "BatchMatMul" ? Merge(x_batch, y_batch, "the batches of x and y")
                                                 : Broadcast(x_batch, y_batch);
  node.Set(0, Join(batch, ProductShape(x, node.Bool("adj_x"), y, node.Bool("adj_y"))));
}

// The gradient of a product by one operand, as a product in which no matrix is
// turned in memory. `other` is the other operand; the names are those of the op's two flags.
Value ByOperand(const Gradient& g, const char* op, int input, Value other, const char* first_flag,
                const char* second_flag) {
  const auto multiply = [&](Value a, bool turn_a, Value b, bool turn_b) {
    return Apply(op, {a, b}, {{first_flag, turn_a}, {second_flag, turn_b}});
  };
  const bool turn_a = g.Bool(first_flag);
  const bool turn_b = g.Bool(second_flag);
  if (input == 0) {
    return turn_a ? multiply(other, turn_b, g.dy(), true) : multiply(g.dy(), false, other, !turn_b);
  }
  return turn_b ? multiply(g.dy(), true, other, turn_a) : multiply(other, !turn_a, g.dy(), false);
}

void MatMulGradient(Gradient& g) {
  for (const int i : {0, 1}) {
    if (g.wants(i))
      g.Set(i, ByOperand(g, "MatMul", i, Conj(g.x(1 - i)), "transpose_a", "transpose_b"));
  }
}

void SparseMatMulGradient(Gradient& g) {
  for (const int i : {0, 1}) {
    if (!g.wants(i)) continue;
    const Value other = Cast(g.x(1 - i), OD_FLOAT32);
    g.Set(i, Cast(ByOperand(g, "MatMul", i, other, "transpose_a", "transpose_b"), g.x(i).dtype()));
  }
}

void BatchMatMulGradient(Gradient& g) {
  for (const int i : {0, 1}) {
    if (!g.wants(i)) continue;
    const Value full =
        ByOperand(g, "BatchMatMulV2", i, Cast(g.x(1 - i), g.dy().dtype()), "adj_x", "adj_y");
    const bool broadcasts = g.op() != "BatchMatMul";
    g.Set(i, Cast(broadcasts ? UnbroadcastBatch(full, g.x(i), g.x(1 - i)) : full, g.x(i).dtype()));
  }
}

using common::EinsumEquation;

void EinsumShape(Inference& node) {
  const EinsumEquation equation(node.Str("equation"), node.input_count());
  std::vector<Ints> shapes;
  for (int i = 0; i < node.input_count(); ++i) {
    const std::string& term = equation.input(i);
    if (!node.shape(i).has_rank() && term.find(EinsumEquation::kEllipsis) != std::string::npos)
      return;
    shapes.push_back(node.shape(i).has_rank() ? node.shape(i).dims() : Ints(term.size(), kUnknown));
  }
  const common::EinsumAxes axes =
      equation.Resolve(std::vector<od::Dims>(shapes.begin(), shapes.end()));
  const od::DimVector dims = axes.SizesOf(axes.output);
  node.Set(0, Ints(dims.begin(), dims.end()));
}

// Adds an Einsum node. In `equation`, one dot stands for an ellipsis.
Value Einsum(const std::vector<Value>& inputs, std::string equation) {
  if (inputs.size() == 1 && equation.find(',') != std::string::npos)
    equation.erase(equation.find(','), 1);
  for (size_t at = equation.find('.'); at != std::string::npos; at = equation.find('.', at + 3)) {
    equation.insert(at, "..");
  }
  return Apply("Einsum", inputs, {{"equation", equation}});
}

// The gradient by one input is an Einsum too, in which that input and the output change places.
void EinsumGradient(Gradient& g) {
  const EinsumEquation equation(g.Str("equation"), g.input_count());
  for (int i = 0; i < g.input_count(); ++i) {
    if (!g.wants(i)) continue;
    const std::string& own = equation.input(i);
    std::vector<Value> factors = {g.dy()};
    if (g.input_count() == 2) factors.push_back(Conj(g.x(1 - i)));
    const std::string sources =
        equation.output() + "," + (g.input_count() == 2 ? equation.input(1 - i) : "");
    std::string reached;  // the labels that the other tensors have too
    for (const char label : own) {
      if (label != '.' && sources.find(label) != std::string::npos &&
          reached.find(label) == std::string::npos) {
        reached += label;
      }
    }
    if (reached == own && sources.find('.') == std::string::npos) {
      g.Set(i, Einsum(factors, od::Text(sources, "->", own)));
      continue;
    }
    // With the ellipsis in front, what was broadcast can be summed as for any binary op. Ones then
    // spread the result along the labels that were summed over.
    const Value whole = Einsum(factors, od::Text(sources, "->.", reached));
    const Value part = Unbroadcast(whole, Einsum({g.x(i)}, od::Text(own, "->.", reached)), whole);
    g.Set(i,
          Einsum({part, Apply("OnesLike", {g.x(i)})}, od::Text(".", reached, ",", own, "->", own)));
  }
}

}  // namespace

void RegisterMatmul(od::Plugin& plugin) {
  plugin.Op(
      "MatMul(a: T, b: T) -> (product: T) "
      "{transpose_a: bool = false; transpose_b: bool = false; "
      "T: type in [floats,unsigned,complex,int32,int64]; grad_a: bool = false; "
      "grad_b: bool = false}",
      {"The product of two matrices, either of which may be transposed first.", MatMulShape,
       MatMulGradient});
  plugin.Op(
      "BatchMatMul(x: T, y: T) -> (output: T) "
      "{T: type in [floats,complex,int32,int64]; adj_x: bool = false; adj_y: bool = false; "
      "grad_x: bool = false; grad_y: bool = false}",
      {"Multiplies the matrices of two batches of one shape, pair by pair.", BatchMatMulShape,
       BatchMatMulGradient});
  plugin.Op(
      "BatchMatMulV2(x: T, y: T) -> (output: T) "
      "{T: type in [floats,unsigned,complex,int16,int32,int64]; adj_x: bool = false; "
      "adj_y: bool = false; grad_x: bool = false; grad_y: bool = false}",
      {"Multiplies the matrices of two batches that broadcast, pair by pair.", BatchMatMulShape,
       BatchMatMulGradient});
  plugin.Op(
      "BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout) "
      "{Ta: type in [floats,signed,complex,uint8]; Tb: type in [floats,signed,complex,uint8]; "
      "Tout: type in [floats,complex,int16,int32,int64]; adj_x: bool = false; "
      "adj_y: bool = false; grad_x: bool = false; grad_y: bool = false}",
      {"BatchMatMulV2 with a dtype for each operand and for the result.", BatchMatMulShape,
       BatchMatMulGradient});
  plugin.Op("Einsum(inputs: N*T) -> (output: T) {equation: string; N: int >= 1; T: type}",
            {"Sums products of one or two tensors, over the labels that the output lacks.",
             EinsumShape, EinsumGradient});
  plugin.Op(
      "SparseMatMul(a: Ta, b: Tb) -> (product: float) {transpose_a: bool = false; "
      "transpose_b: bool = false; a_is_sparse: bool = false; b_is_sparse: bool = false; "
      "Ta: type in [float,bfloat16] = float; Tb: type in [float,bfloat16] = float}",
      {"MatMul, with hints that many elements are 0.", MatMulShape, SparseMatMulGradient});
}

}  // namespace std_ops
