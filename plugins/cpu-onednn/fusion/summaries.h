// The nodes that a formula computes as its summaries: Sum, Mean, Any and Shape.
#pragma once

#include "formula/formula.h"
#include "fusion/fuser.h"

namespace tuned {

// Whether this is a Sum or a Mean that a formula can gather, or an Any whose mask it can make too.
bool ReducesForFormulas(const Fuser& fuser, int node);
// Whether this node makes a mask that only such an Any needs.
bool MakesMaskForAny(const Fuser& fuser, int node);

// For those reductions and for Shape. The value is left for the caller.
Formula::Summary SummaryOf(const od::Node& node);

}  // namespace tuned
