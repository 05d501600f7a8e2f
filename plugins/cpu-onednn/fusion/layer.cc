// Finds the layers, and claims each as one kernel.

#include "fusion/layer.h"

#include "fusion/formula_builder.h"
#include "ops/matmul/einsum.h"
#include "ops/matmul/matmul.h"

namespace tuned {
namespace {

bool IsFloatConvolution(const od::Node& node) {
  return (node.op() == "Conv2D" || node.op() == "DepthwiseConv2dNative") && GivesAnyFloats(node) &&
         IsChannelsLast(node);
}

class LayerFinder {
 public:
  explicit LayerFinder(const Fuser& fuser)
      : fuser_(fuser), graph_(fuser.graph()), is_taken_(graph_.size()) {}

  std::vector<Layer> Find() && {
    std::vector<Layer> layers;
    for (int node = 0; node < graph_.size(); ++node) {
      if (!fuser_.is_free(node)) continue;
      const od::Node head = graph_.node(node);
      Layer layer{.head = node, .images = {node, 0}, .last = node};
      if (IsFloatConvolution(head)) {
        FindPad(layer);
        if (layer.pad == kNone && LooksPointwise(head)) FindPrologue(layer);
      } else if (!IsFloatProduct(head) || !FindEquation(layer)) {
        continue;
      }
      FindEpilogueOf(layer);
      layers.push_back(std::move(layer));
    }
    return layers;
  }

 private:
  // The free node that gives this input, and nothing else. Else kNone.
  int SoleSource(od_edge reader) const {
    const od_edge source = graph_.source(reader.node, reader.index);
    const bool is_own = fuser_.is_free(source.node) && !is_taken_[source.node] &&
                        source.index == 0 && fuser_.SoleReader(source.node) != kNone;
    return is_own ? source.node : kNone;
  }

  // A few rows and columns of zeros around the images.
  void FindPad(Layer& layer) {
    constexpr int64_t kWidest = 64;
    const int pad = SoleSource(layer.images);
    if (pad == kNone || graph_.node(pad).op() != "Pad" || !fuser_.Uses("pad")) return;
    const std::optional<od::Tensor> paddings = graph_.node(pad).input(1).constant();
    if (!paddings || !od::SameDims(paddings->dims(), od::DimVector{4, 2})) return;
    const od::DimVector sizes = paddings->Indices();
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] < 0 || sizes[i] > (i >= 2 && i < 6 ? kWidest : 0)) return;
    }
    layer.pad = pad;
    layer.margins = {sizes[2], sizes[3], sizes[4], sizes[5]};
    layer.images = {pad, 0};
  }

  // The input of an element-wise node that has the images, if the others are weights, or have a
  // number for each channel of each image, as in squeeze-and-excite. Else kNone.
  int ImagesOf(int node) const {
    const od::Node view = graph_.node(node);
    int images = kNone;
    for (int i = 0; i < view.input_count(); ++i) {
      const od::Shape shape = view.input(i).shape();
      if (graph_.is_frozen(node, i) ||
          (shape.rank() == 4 && shape.dim(1) == 1 && shape.dim(2) == 1))
        continue;
      if (images != kNone) return kNone;
      images = i;
    }
    return images;
  }

  // A chain that the layer before could not take, such as a batch norm after a concatenation.
  void FindPrologue(Layer& layer) {
    constexpr size_t kMostNodes = Formula::kMostValues / Formula::kMostValuesOfNode - 1;
    if (!fuser_.Uses("prologue") || fuser_.context().engine == Engine::kOneDnn) return;
    while (layer.prologue.size() < kMostNodes) {
      const int node = SoleSource(layer.images);
      if (!HasFormula(fuser_, node) || Formula::IsSelect(graph_.node(node)) ||
          ImagesOf(node) == kNone)
        return;
      layer.prologue.insert(layer.prologue.begin(), node);
      layer.images = {node, ImagesOf(node)};
    }
  }

  // Takes each Transpose that leaves a plain product. False for an Einsum that is none.
  bool FindEquation(Layer& layer) {
    const bool is_einsum = graph_.node(layer.head).op() == "Einsum";
    std::optional<ProductNodes> product = ProductNodes::Of(fuser_, layer.head);
    if (!product) return !is_einsum;
    const auto take = [&](const std::optional<ProductNodes>& more) {
      if (more && !is_taken_[more->nodes.back()] && Contraction::Of(more->equation)) product = more;
    };
    take(product->WithTransposeOf(fuser_, 0));
    take(product->WithTransposeOf(fuser_, 1));
    take(product->WithTransposeOfResult(fuser_));
    if (!is_einsum && product->nodes.size() == 1) return true;
    is_taken_[layer.last = product->last] = true;
    layer.equation = product;
    return Contraction::Of(product->equation).has_value();
  }

  void FindEpilogueOf(Layer& layer) {
    if (!fuser_.Uses("epilogue")) return;
    int start = layer.last;
    // Dense layers on sequences reshape their product before its bias.
    const int reader = fuser_.SoleReader(start);
    const bool reshapes = reader != kNone && graph_.node(reader).op() == "Reshape" &&
                          IsFloatProduct(graph_.node(layer.head));
    if (reshapes) start = reader;
    std::vector<int> epilogue = FindEpilogue(fuser_, start, is_taken_);
    if (epilogue.empty()) return;
    if (reshapes) layer.reshape = reader;
    for (const int node : epilogue) is_taken_[node] = true;
    layer.last = epilogue.back();
    layer.epilogue = std::move(epilogue);
  }

  const Fuser& fuser_;
  const od::Subgraph& graph_;
  std::vector<bool> is_taken_;  // by an earlier layer
};

FusedResult MakeResult(const Fuser& fuser, const Layer& layer, Draft& draft) {
  FusedResult result;
  int source = layer.equation ? layer.equation->last : layer.head;
  if (layer.reshape != kNone) {
    draft.Take(source = layer.reshape);
    result.shape = draft.Input({layer.reshape, 1});
  }
  result.epilogue = MakeBlockFormula(fuser, draft, {source, 0}, layer.epilogue);
  return result;
}

bool IsInFloat32(const od::Subgraph& graph, const Layer& layer) {
  return graph.node(layer.images.node).input(layer.images.index).dtype() == OD_FLOAT32 &&
         GivesFloats(graph.node(layer.head)) && GivesFloats(graph.node(layer.last));
}

void ClaimLayer(Fuser& fuser, const Layer& layer) {
  const od::Node head = fuser.graph().node(layer.head);
  Draft draft(fuser.graph(), layer.equation ? layer.equation->nodes : std::vector<int>());
  draft.Output({layer.last, 0});
  // One node alone has a kernel of its own.
  const auto claim = [&](auto kernel) {
    if (draft.selection().nodes.size() > 1) fuser.Claim(draft, std::move(kernel));
  };
  if (IsFloatConvolution(head))
    return claim(MakeConvolution(fuser, layer, draft, /*takes_images=*/true));
  const int first =
      draft.Input(layer.equation ? layer.equation->operands[0] : od_edge{layer.head, 0});
  const int second =
      draft.Input(layer.equation ? layer.equation->operands[1] : od_edge{layer.head, 1});
  FusedResult result = MakeResult(fuser, layer, draft);
  if (layer.equation) {
    return claim(Einsum(*Contraction::Of(layer.equation->equation), fuser.context(), first, second,
                        std::move(result)));
  }
  draft.Take(layer.head);
  claim(MatMul(head, fuser.context(), first, second, std::move(result)));
}

}  // namespace

bool LooksPointwise(const od::Node& node) {
  const od::Shape filter = node.input(1).shape();
  const od::Shape images = node.input(0).shape();
  const bool is_grouped = filter.rank() == 4 && images.rank() == 4 &&
                          images.dim(3) != od::kUnknown && images.dim(3) != filter.dim(2);
  return node.op() == "Conv2D" && filter.rank() == 4 && filter.dim(0) == 1 && filter.dim(1) == 1 &&
         !is_grouped && node.Str("padding") != "EXPLICIT" &&
         std::ranges::count(node.Ints("strides"), 1) == 4;
}

Convolution MakeConvolution(const Fuser& fuser, const Layer& layer, Draft& draft,
                            bool takes_images) {
  draft.Take(layer.head);
  if (layer.pad != kNone) draft.Take(layer.pad);
  const od_edge images = fuser.graph().source(layer.images.node, layer.images.index);
  return {fuser.graph().node(layer.head),
          fuser.context(),
          {.images = takes_images ? draft.Input(layer.images) : kNone,
           .filter = draft.Input({layer.head, 1}),
           .prologue = MakeBlockFormula(fuser, draft, images, layer.prologue),
           .margins = layer.margins,
           .result = MakeResult(fuser, layer, draft)}};
}

void FuseLayers(Fuser& fuser) {
  const std::vector<Layer> layers = LayerFinder(fuser).Find();
  std::vector<Layer> in_float32;
  std::ranges::copy_if(layers, std::back_inserter(in_float32),
                       [&](const Layer& layer) { return IsInFloat32(fuser.graph(), layer); });
  const bool has_own_loops = fuser.context().engine != Engine::kOneDnn;
  if (has_own_loops && fuser.Uses("concatenation")) FuseConcatenations(fuser, in_float32);
  // These two would keep their products from AMX.
  const bool wants_amx = fuser.context().rounds_to_bfloat16 &&
                         PrefersOneDnn(fuser.context(), Arithmetic::kBFloat16Pairs);
  if (has_own_loops && !wants_amx && fuser.Uses("subsampling")) FuseSubsamplings(fuser, in_float32);
  if (has_own_loops && !wants_amx && fuser.Uses("expansion")) FuseExpansions(fuser, in_float32);
  for (const Layer& layer : layers) {
    if (fuser.is_free(layer.head)) ClaimLayer(fuser, layer);
  }
}

}  // namespace tuned
