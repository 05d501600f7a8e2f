#include "common/find_layer_norms.h"

namespace common {
namespace {

using od::pattern::Any, od::pattern::Constant, od::pattern::OneOf;

struct Spelling {
  Pattern pattern;
  bool is_multiplied_out;
};

std::vector<Spelling> Spellings() {
  const auto mean_of = [](const Pattern& values, const char* axis) {
    return Op("Mean", {values, Constant(axis)}).Where([](const od::Node& mean) {
      return mean.Bool("keep_dims") && GivesFloats(mean) && mean.input(1).constant() &&
             mean.input(1).constant()->size() == 1;
    });
  };
  const Pattern x = Any("x");
  const Pattern mean = mean_of(x, "axis").As("mean");
  const Pattern centered = Op("Sub", {x, mean});
  const Pattern squares = OneOf({Op("SquaredDifference", {x, mean}), Op("Square", {centered})});
  const Pattern variance = Plus(mean_of(squares, "other axis"), Constant("epsilon"));
  const Pattern inverse = Op("Rsqrt", {variance});
  const auto scaled = [](const Pattern& values) {
    return OneOf({Times(values, Any("scale")), values});
  };

  // Keras 3 negates the mean, and Keras 2 and Hugging Face subtract it.
  const Pattern factor = scaled(inverse).As("factor");
  const Pattern negated = Times(Op("Neg", {mean}), factor);
  const Pattern constant_term =
      OneOf({Plus(negated, Any("shift")), Op("Sub", {Any("shift"), Times(mean, factor)}), negated});
  // As it is written by hand.
  const Pattern normal =
      OneOf({Times(centered, inverse), Op("RealDiv", {centered, Op("Sqrt", {variance})})});
  return {{Plus(Times(x, factor), constant_term), true},
          {OneOf({Plus(Times(normal, Any("scale")), Any("shift")), scaled(normal)}), false}};
}

// A guess from static shapes.
bool LooksLikeLayerNorm(const Match& match) {
  const od::Shape shape = match.info("x").shape();
  const int64_t axis = match.info("axis").constant()->Index(0);
  const auto is_row = [&](const char* name) {
    if (!match.Has(name)) return true;
    const od::Shape row = match.info(name).shape();
    return !row.has_rank() ||
           (row.rank() > 0 && std::ranges::count(row.dims(), 1) >= row.rank() - 1);
  };
  return match.is_closed() && match.info("epsilon").constant()->rank() == 0 && is_row("scale") &&
         is_row("shift") && (axis == -1 || !shape.has_rank() || axis == shape.rank() - 1);
}

}  // namespace

int64_t LayerNormForm::WidthOf(od::Tensor x) const {
  const auto is_last = [&](int64_t axis) { return axis == -1 || axis == x.rank() - 1; };
  if (x.rank() == 0 || x.size() == 0 || !std::ranges::all_of(axes, is_last))
    od::Decline("it has no last axis to normalize");
  return x.dims().back();
}

std::optional<od::Tensor> LayerNormForm::RowOf(const od::Call& call, std::optional<int> input) {
  if (!input) return std::nullopt;
  const od::Tensor x = call.input(0);
  const od::Tensor row = call.input(*input);
  const int64_t width = x.dims().back();
  if (*input == 0 || row.rank() == 0 || row.rank() > x.rank() || row.size() != width ||
      row.dims().back() != width)
    od::Decline("an operand does not have one number for each column");
  return row;
}

void FindLayerNorms(const Fuser& fuser,
                    const std::function<void(const Draft&, const LayerNormForm&)>& claim) {
  static const std::vector<Spelling> kSpellings = Spellings();
  // From the last node back, so that a longer match comes before its beginning.
  for (int node = fuser.graph().size(); node-- > 0;) {
    for (const auto& [pattern, is_multiplied_out] : kSpellings) {
      const std::optional<Match> match = fuser.Find(pattern, node);
      if (!match || !LooksLikeLayerNorm(*match)) continue;
      LayerNormForm form{.axes = {match->info("axis").constant()->Index(0),
                                  match->info("other axis").constant()->Index(0)},
                         .epsilon = od::In<float>(*match->info("epsilon").constant())[0],
                         .is_multiplied_out = is_multiplied_out};
      Draft draft(fuser.graph(), match->nodes());
      draft.Input(match->reader("x"));
      if (match->Has("scale")) form.scale_input = draft.Input(match->reader("scale"));
      if (match->Has("shift")) form.shift_input = draft.Input(match->reader("shift"));
      draft.Output({node, 0});
      claim(draft, form);
    }
  }
}

}  // namespace common
