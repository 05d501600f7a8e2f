// Attention: the product of queries and keys, its scale and mask, a softmax, and the product with
// the values. A task takes some queries of one head through all of that, so the scores never leave
// the cache, and memory grows with the length and not with its square.

#include <ranges>

#include "fusion/formula_builder.h"
#include "fusion/product_nodes.h"

namespace tuned {
namespace {

// The axes of the five tensors, with one set of labels.
struct Axes {
  // Nothing unless each head is two plain products.
  static std::optional<Axes> Of(const Equation& first, const Equation& second);

  std::string queries, keys, scores, values, result;
  bool is_swapped = false;  // the first product's first operand is the keys
  char query = 0, key = 0, depth = 0, feature = 0;
};

std::optional<Axes> Axes::Of(const Equation& first, const Equation& second) {
  if (Has(first.a + first.b + second.a + second.b, Equation::kEllipsis) ||
      first.c.size() != second.a.size())
    return std::nullopt;
  Axes axes{first.a, first.b, first.c, second.b, second.c};
  axes.key = first.c.back();
  axes.feature = '*';
  for (std::string* labels : {&axes.values, &axes.result}) {
    for (char& label : *labels)
      label = Has(second.a, label) ? first.c[second.a.find(label)] : axes.feature;
  }
  axes.is_swapped = Has(axes.queries, axes.key);
  if (axes.is_swapped) std::swap(axes.queries, axes.keys);
  int depths = 0;
  for (const char label : axes.queries) {
    if (!Has(axes.scores, label)) axes.depth = label, ++depths;
  }
  for (const char label : axes.scores) {
    if (!Has(axes.keys + axes.values, label)) axes.query = label;
  }
  const auto is_in_result = [&](char label) {
    return Has(axes.result, label) != (label == axes.key);
  };
  const bool fits = depths == 1 && axes.query != 0 && !Has(axes.queries, axes.key) &&
                    Has(axes.values, axes.key) && std::ranges::all_of(axes.scores, is_in_result) &&
                    axes.result.size() == axes.scores.size() &&
                    axes.values.ends_with(axes.feature) && axes.result.ends_with(axes.feature) &&
                    (axes.keys.ends_with(axes.depth) || axes.keys.ends_with(axes.key));
  if (!fits) return std::nullopt;
  return axes;
}

class Attention {
 public:
  struct Parts {
    Axes axes;
    int queries, keys, values;  // inputs
    BlockFormula before_softmax, after_softmax;
  };

  Attention(const Context& context, Parts parts) : context_(context), parts_(std::move(parts)) {}

  void operator()(od::Call& call) {
    const Axes& axes = parts_.axes;
    const od::In<float> queries = Widened(call, context_, call.input(parts_.queries));
    const od::In<float> keys = Widened(call, context_, call.input(parts_.keys));
    const od::In<float> values = Widened(call, context_, call.input(parts_.values));
    if (queries.size() == 0 || keys.size() == 0 || values.size() == 0)
      od::Decline("an operand is empty");
    const Layout q(axes.queries, queries.dims());
    const Layout k(axes.keys, keys.dims());
    const Layout v(axes.values, values.dims());
    q.RequireAgreement(k);
    const od::DimVector score_dims = q.ResultDims(k, axes.scores);
    const Layout s(axes.scores, score_dims);
    s.RequireAgreement(v);
    const int64_t length = s.Size(axes.key);
    parts_.before_softmax.Prepare(call, score_dims, length);
    parts_.after_softmax.Prepare(call, score_dims, length);
    const WideOutput result(call, call.Output(0, s.ResultDims(v, axes.result)));
    const Layout r(axes.result, result.dims());

    const bool is_transposed = !axes.keys.ends_with(axes.key);
    const Head whole{.scores = {.n = length,
                                .k = q.Size(axes.depth),
                                .a = queries.data(),
                                .a_rows = {q.Stride(axes.query)},
                                .a_cols = {q.Stride(axes.depth)},
                                .b = keys.data(),
                                .b_stride = k.Stride(is_transposed ? axes.key : axes.depth),
                                .b_transposed = is_transposed,
                                .c_stride = length},
                     .mix = {.n = v.Size(axes.feature),
                             .k = length,
                             .a_rows = {length},
                             .a_cols = {1},
                             .b = values.data(),
                             .b_stride = v.Stride(axes.key),
                             .c = result.data(),
                             .c_stride = r.Stride(axes.query)},
                     .stride = s.Stride(axes.query)};
    const int64_t count = s.Size(axes.query);
    const int64_t heads = od::Product(score_dims) / count / length;
    const int64_t band = BandRows(count, length, heads, call.threads());
    const int64_t bands = CeilDiv(count, band);
    const WorkerScratch scores(call, band * length);
    const int64_t grain =
        CeilDiv(kGrainMultiplyAdds / 2, band * length * (whole.scores.k + whole.mix.n));
    call.ParallelFor(heads * bands, grain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        Head head = whole;
        // Moves along one of the scores' axes.
        const auto move = [&](char label, int64_t index) {
          head.scores.a += index * q.Stride(label);
          head.scores.b += index * k.Stride(label);
          head.mix.b += index * v.Stride(label);
          head.mix.c += index * r.Stride(label);
          head.first += index * s.Stride(label);
        };
        int64_t rest = task / bands;
        for (const char label : std::views::reverse(axes.scores)) {
          if (label != axes.query && label != axes.key)
            move(label, std::exchange(rest, rest / s.Size(label)) % s.Size(label));
        }
        const int64_t row = task % bands * band;
        move(axes.query, row);
        Attend(head, std::min(band, count - row), scores[worker]);
      }
    });
    result.Finish(call, context_);
  }

 private:
  struct Head {
    Product scores;
    Product mix;        // of the values
    int64_t first = 0;  // of its scores, among all
    int64_t stride;     // between their rows
  };

  // A band's scores fit in the L2 cache, and its rows repay reading the keys.
  static int64_t BandRows(int64_t queries, int64_t keys, int64_t heads, int threads) {
    constexpr int64_t kBandFloats = 32 << 10;
    constexpr int64_t kFewestRows = 24;
    const int64_t fewest =
        std::max(CeilDiv(queries * keys, kBandFloats), CeilDiv(2 * threads, heads));
    // A few more may leave no thread idle in the last turn.
    const int64_t bands =
        std::ranges::min(std::views::iota(fewest, fewest + 3), {}, [&](int64_t count) {
          return CeilDiv(heads * count, threads) * (CeilDiv(queries, count) + 2);
        });
    return std::min(queries, std::max(CeilDiv(queries, bands), kFewestRows));
  }

  void Attend(Head head, int64_t rows, float* scores) const {
    const int64_t length = head.scores.n;
    const Block block{head.first, head.stride, rows, length, {scores, length}, {scores, length}};
    head.scores.m = head.mix.m = rows;
    head.mix.a = head.scores.c = scores;
    head.scores.epilogue = parts_.before_softmax.in_registers().From(0, head.first);
    head.scores.epilogue.addend_stride = head.stride;
    context_.matrix.multiply(head.scores);
    parts_.before_softmax.ApplyRest(block);
    context_.elementwise.softmax(scores, scores, rows, length);
    parts_.after_softmax.Apply(block);
    context_.matrix.multiply(head.mix);
  }

  const Context& context_;
  Parts parts_;
};

ProductNodes WithTransposesOf(const Fuser& fuser, ProductNodes product,
                              std::initializer_list<int> operands) {
  for (const int operand : operands)
    product = product.WithTransposeOf(fuser, operand).value_or(product);
  return product;
}

// From the product of queries and keys on.
void FuseAttentionAt(Fuser& fuser, int node) {
  const std::optional<ProductNodes> plain_first = ProductNodes::Of(fuser, node);
  if (!plain_first) return;
  const std::vector<int> before = FindEpilogue(fuser, node);
  const int softmax = fuser.SoleReader(before.empty() ? node : before.back());
  if (softmax == kNone || fuser.graph().node(softmax).op() != "Softmax") return;
  const std::vector<int> after = FindEpilogue(fuser, softmax);
  const int weights = after.empty() ? softmax : after.back();
  const std::optional<ProductNodes> plain_second =
      ProductNodes::Of(fuser, fuser.SoleReader(weights));
  if (!plain_second || fuser.graph().source(plain_second->last, 0).node != weights) return;

  ProductNodes first = WithTransposesOf(fuser, *plain_first, {0, 1});
  ProductNodes second = WithTransposesOf(fuser, *plain_second, {1});
  second = second.WithTransposeOfResult(fuser).value_or(second);
  if (!Axes::Of(first.equation, second.equation))
    std::tie(first, second) = std::tie(*plain_first, *plain_second);
  const std::optional<Axes> axes = Axes::Of(first.equation, second.equation);
  if (!axes) return;

  Draft draft(fuser.graph(), first.nodes);
  draft.Take(softmax);
  for (const int member : second.nodes) draft.Take(member);
  draft.Output({second.last, 0});
  const Attention kernel(fuser.context(),
                         {.axes = *axes,
                          .queries = draft.Input(first.operands[axes->is_swapped ? 1 : 0]),
                          .keys = draft.Input(first.operands[axes->is_swapped ? 0 : 1]),
                          .values = draft.Input(second.operands[1]),
                          .before_softmax = MakeBlockFormula(fuser, draft, {node, 0}, before),
                          .after_softmax = MakeBlockFormula(fuser, draft, {softmax, 0}, after)});
  fuser.Claim(draft, kernel, "Attention");
}

}  // namespace

void FuseAttention(Fuser& fuser) {
  for (int node = 0; node < fuser.graph().size(); ++node) FuseAttentionAt(fuser, node);
}

}  // namespace tuned
