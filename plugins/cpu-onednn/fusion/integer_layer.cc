// A product of bytes, with the Cast of its sums to float32 and the element-wise nodes after that,
// which scale them back. Keras spells its quantized dense layers so.

#include "fusion/formula_builder.h"
#include "ops/matmul/integer.h"

namespace tuned {

void FuseIntegerLayers(Fuser& fuser) {
  const Pattern product =
      Op("BatchMatMulV3", {Any("a"), Any("b")}).Where(IntegerMatMul::Takes).As("product");
  const Pattern pattern =
      Op("Cast", {OneOf({product, Op("Reshape", {product, Any("shape")})})}).Where(GivesFloats);
  for (int cast = 0; cast < fuser.graph().size(); ++cast) {
    const std::optional<Match> match = fuser.Find(pattern, cast);
    if (!match || !match->is_closed()) continue;
    Draft draft(fuser.graph(), match->nodes());
    const int a = draft.Input(match->reader("a"));
    const int b = draft.Input(match->reader("b"));
    FusedResult result;
    if (match->Has("shape")) result.shape = draft.Input(match->reader("shape"));
    std::vector<int> epilogue;
    if (fuser.Uses("epilogue")) epilogue = FindEpilogue(fuser, cast);
    result.epilogue = MakeBlockFormula(fuser, draft, {cast, 0}, epilogue);
    draft.Output({epilogue.empty() ? cast : epilogue.back(), 0});
    fuser.Claim(draft, IntegerMatMul(fuser.graph().node(match->node("product")), fuser.context(), a,
                                     b, std::move(result)));
  }
}

}  // namespace tuned
