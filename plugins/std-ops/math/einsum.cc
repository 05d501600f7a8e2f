// Sums of products in Einstein's notation.
#include "common/einsum.h"

#include "expressions.h"
#include "math/families.h"

namespace std_ops {
namespace {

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

Value Einsum(const std::vector<Value>& inputs, std::string equation) {
  if (inputs.size() == 1 && equation.find(',') != std::string::npos)
    equation.erase(equation.find(','), 1);
  for (size_t at = equation.find('.'); at != std::string::npos; at = equation.find('.', at + 3)) {
    equation.insert(at, "..");
  }
  return Apply("Einsum", inputs, {{"equation", equation}});
}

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

void DefineEinsum(od::Plugin& plugin) {
  plugin.Op("Einsum(inputs: N*T) -> (output: T) {equation: string; N: int >= 1; T: type}",
            {"Sums products of one or two tensors, over the labels that the output lacks.",
             EinsumShape, EinsumGradient});
}

}  // namespace std_ops
