// Convolutions whose result is read only by 1x1 convolutions with a stride, as between the stages
// of a ResNet. With a stride of two, three quarters of its pixels are never read, and are not
// computed. The same goes for the layer before a 1x1 one.

#include <map>

#include "common/convolution.h"
#include "fusion/layer.h"

namespace tuned {
namespace {

using od::WindowGeometry;

class Subsampling {
 public:
  // Each of `chain` reads the one before, and each of `readers` reads its last and gives an output.
  Subsampling(const Context& context, std::vector<Convolution> chain,
              std::vector<Convolution> readers, int64_t step)
      : context_(context),
        chain_(std::move(chain)),
        readers_(std::move(readers)),
        step_(step),
        sparse_(chain_.size()) {}

  void operator()(od::Call& call) {
    const od::In<float> x = call.input(chain_[0].images_input());
    od::DimVector dims = x.dims();
    for (Convolution& layer : chain_) {
      dims = layer.Prepare(call, dims);
      if (x.size() == 0 || od::Product(dims) == 0) od::Decline("there is nothing to convolve");
      if (&layer != chain_.data() && !IsPointwise(layer.geometry()))
        od::Decline("the filter is not 1x1");
    }
    std::vector<od::DimVector> results;
    for (Convolution& reader : readers_) {
      results.push_back(reader.Prepare(call, dims));
      const WindowGeometry& g = reader.geometry();
      if (g.rows.window * g.cols.window != 1 || common::HasPadding(g))
        od::Decline("the filter is not 1x1");
    }

    const bool is_sparse = std::ranges::all_of(chain_, [&](Convolution& layer) {
      return !layer.OperandsFor(call, {}, {}).absorbed.epilogue.has_rest();
    });
    Rows<const float> images{x.data(), x.dims().back()};
    for (size_t i = 0; i < chain_.size(); ++i) {
      const WindowGeometry& g = chain_[i].geometry();
      const Rows<float> result{call.Scratch<float>(od::Product(g.OutputDims())).data(),
                               g.out_channels};
      if (is_sparse) {
        sparse_[i]
            .Get(g, [&] { return MakeSparseForward(context_, g, step_); })
            ->Run(call, chain_[i].OperandsFor(call, images, result));
      } else {
        chain_[i].Run(call, images, result);
      }
      images = {result.first, result.stride};
    }
    for (int i = 0; i < std::ssize(readers_); ++i) {
      readers_[i].Run(call, images, {call.Output<float>(i, results[i]).data(), results[i].back()});
    }
  }

 private:
  const Context& context_;
  std::vector<Convolution> chain_, readers_;
  int64_t step_;
  std::vector<PlanCache<std::shared_ptr<Convolver>>> sparse_;  // for each of the chain
};

// Of a layer that looks like a 1x1 convolution with equal strides. Else 1.
int64_t StepOf(const od::Subgraph& graph, const Layer& layer) {
  const od::Node head = graph.node(layer.head);
  const od::Shape filter = head.input(1).shape();
  const od::Dims strides = head.Ints("strides");
  const bool picks_pixels = filter.rank() == 4 && filter.dim(0) == 1 && filter.dim(1) == 1 &&
                            layer.pad == kNone && head.Str("padding") != "EXPLICIT" &&
                            strides.size() == 4 && strides[1] == strides[2];
  return picks_pixels ? strides[1] : 1;
}

}  // namespace

void FuseSubsamplings(Fuser& fuser, std::span<const Layer> layers) {
  const od::Subgraph& graph = fuser.graph();
  const auto source_of = [&](const Layer& layer) {
    return graph.source(layer.images.node, layer.images.index);
  };
  std::map<int, const Layer*> by_result;
  std::map<int, std::vector<const Layer*>> by_source;
  for (const Layer& layer : layers) {
    if (graph.node(layer.head).op() != "Conv2D" || !layer.prologue.empty()) continue;
    by_result.emplace(layer.last, &layer);
    by_source[source_of(layer).node].push_back(&layer);
  }
  for (const auto& [result, last] : by_result) {
    const std::vector<const Layer*>& readers = by_source[result];
    if (readers.empty() || std::ssize(readers) != graph.use_count({result, 0})) continue;
    const int64_t step = StepOf(graph, *readers[0]);
    const auto has_step = [&](const Layer* reader) { return StepOf(graph, *reader) == step; };
    if (step < 2 || !std::ranges::all_of(readers, has_step)) continue;
    std::vector<const Layer*> members = {last};
    while (LooksPointwise(graph.node(members[0]->head)) && members[0]->pad == kNone) {
      const od_edge source = source_of(*members[0]);
      if (!by_result.contains(source.node) || graph.use_count(source) != 1) break;
      members.insert(members.begin(), by_result.at(source.node));
    }

    Draft draft(graph);
    std::vector<Convolution> chain;
    std::vector<Convolution> strided;
    chain.reserve(members.size());
    for (const Layer* layer : members)
      chain.push_back(MakeConvolution(fuser, *layer, draft, layer == members[0]));
    for (const Layer* reader : readers) {
      strided.push_back(MakeConvolution(fuser, *reader, draft, /*takes_images=*/false));
      draft.Output({reader->last, 0});
    }
    fuser.Claim(draft, Subsampling(fuser.context(), std::move(chain), std::move(strided), step),
                "Conv2D, only where its readers look");
  }
}

}  // namespace tuned
