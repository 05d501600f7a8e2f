#include "ops/matmul/einsum.h"

#include "narrow/widening.h"

namespace tuned {
namespace {

// The last run of the result's labels that are adjacent in `owner` too, and that `other` lacks.
std::string LastRun(const std::string& result, const std::string& owner, const std::string& other) {
  std::string run;
  for (size_t i = result.size(); i-- > 0;) {
    const bool fits = !Has(other, result[i]) && owner.find(result[i] + run) != std::string::npos;
    if (!fits && !run.empty()) break;
    if (fits) run.insert(run.begin(), result[i]);
  }
  return run;
}

Contraction ContractionOf(const od::Node& node) {
  std::optional<Contraction> contraction;
  const std::optional<Equation> equation = Equation::Parse(node.Str("equation"));
  if (equation && node.input_count() == 2) contraction = Contraction::Of(*equation);
  if (!contraction) od::Decline("the equation is no plain batch of matrix products");
  return *contraction;
}

}  // namespace

std::optional<Contraction> Contraction::Of(Equation equation) {
  const bool is_swapped = Has(equation.a, equation.c.back());
  if (is_swapped) std::swap(equation.a, equation.b);
  const std::string& a = equation.a;
  const std::string& b = equation.b;
  const std::string& c = equation.c;
  const std::string n = LastRun(c, b, a);
  std::string k;
  std::ranges::copy_if(a, std::back_inserter(k), [&](char label) { return !Has(c, label); });
  const bool has_sum =
      !k.empty() && a.find(k) != std::string::npos && b.find(k) != std::string::npos;
  if (n.empty() || !c.ends_with(n) || !has_sum || !(b.ends_with(n) || b.ends_with(k)))
    return std::nullopt;
  return Contraction{equation, is_swapped, LastRun(c, a, b), n, k};
}

Einsum::Einsum(const od::Node& node, const Context& context)
    : Einsum(ContractionOf(node), context, 0, 1, {}) {}

Einsum::Einsum(Contraction contraction, const Context& context, int first, int second,
               FusedResult result)
    : context_(context),
      contraction_(std::move(contraction)),
      first_(first),
      second_(second),
      result_(std::move(result)),
      gemm_(context) {}

void Einsum::operator()(od::Call& call) {
  const auto& [labels, is_swapped, m, n, k] = contraction_;
  const od::Tensor x = call.input(is_swapped ? second_ : first_);
  const od::Tensor y = call.input(is_swapped ? first_ : second_);
  const Layout a(labels.a, x.dims());
  const Layout b(labels.b, y.dims());
  (is_swapped ? b : a).RequireAgreement(is_swapped ? a : b);
  const od::DimVector dims = a.ResultDims(b, labels.c);
  const int64_t width = b.Size(n);
  const WideOutput result(call, call.Output(0, result_.Prepare(call, dims, width)));
  if (result.size() == 0) return;
  if (x.size() == 0 || y.size() == 0) {
    result_.FillWithZeros({result.data(), width}, result.size() / width, width);
    return result.Finish(call, context_);
  }

  const Layout c(labels.c, dims);
  Gemm::Batch batch;
  for (const char label : labels.c) {
    if (!Has(m, label) && !Has(n, label))
      batch.Add(c.Size(label), a.Stride(label), b.Stride(label), c.Stride(label));
  }
  const bool is_transposed = !labels.b.ends_with(n);
  const Product product{.m = c.Size(m),
                        .n = width,
                        .k = a.Size(k),
                        .a = Widened(call, context_, x).data(),
                        .a_rows = {m.empty() ? x.size() : a.Stride(m)},
                        .a_cols = {a.Stride(k)},
                        .b_stride = b.Stride(is_transposed ? n : k),
                        .b_transposed = is_transposed,
                        .c = result.data(),
                        .c_stride = m.empty() ? width : c.Stride(m)};
  gemm_.Run(call, {.product = product,
                   .batch = batch,
                   .absorbed = {kNoFormula, result_.epilogue},
                   .weights = y,
                   .a_dtype = x.dtype()});
  result.Finish(call, context_);
}

void RegisterMatmulEinsum(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<Einsum>("Einsum", {kAnyFloat}, &context);
}

}  // namespace tuned
