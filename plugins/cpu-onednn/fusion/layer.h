// A product or a convolution, with the nodes that its kernel can absorb.
#pragma once

#include "fusion/product_nodes.h"
#include "ops/convolution.h"

namespace tuned {

// The nodes are in the order in which they run. All but the head may be missing.
struct Layer {
  std::vector<int> prologue;  // element-wise, before a 1x1 convolution
  int pad = kNone;
  std::array<int64_t, 4> margins{};  // see Convolution
  int head;
  std::optional<ProductNodes> equation;  // for an Einsum, or a product with Transposes
  int reshape = kNone;
  std::vector<int> epilogue;

  od_edge images;  // of a convolution: the {node, input} by which they enter the layer
  int last;
};

// A guess from static shapes: whether this is a 1x1 Conv2D with no strides.
bool LooksPointwise(const od::Node& node);

// Adds the layer's nodes and inputs to the draft. With `takes_images`, those are an input too.
Convolution MakeConvolution(const Fuser& fuser, const Layer& layer, Draft& draft,
                            bool takes_images);

// Claims the concatenations that the convolutions among these layers can write in place.
void FuseConcatenations(Fuser& fuser, std::span<const Layer> layers);
// Claims each 1x1 convolution together with a depthwise one that alone reads it.
void FuseExpansions(Fuser& fuser, std::span<const Layer> layers);
// Claims the convolutions of which only some pixels are read, together with their readers.
void FuseSubsamplings(Fuser& fuser, std::span<const Layer> layers);

}  // namespace tuned
