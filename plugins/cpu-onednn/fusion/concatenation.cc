// A concatenation of channels that is written in place.
//
// The convolutions that give its pieces store their channels right where they belong. A
// concatenation among its inputs is a range of those channels, and the convolutions that read it do
// so there. So a densely connected block, which would copy all its channels in each layer, copies
// none.

#include <map>
#include <numeric>

#include "fusion/layer.h"

namespace tuned {
namespace {

using od::Interval;

class Concatenation {
 public:
  // Convolutions, each of which reads the one before. The last gives a piece.
  struct Chain {
    std::vector<Convolution> layers;
    Interval source;  // the pieces that the first reads; if none, it reads an input of the kernel
    int piece;
  };

  // `inputs` has the kernel's input for each piece, or kNone for one that a chain gives. A chain
  // comes after those that it reads.
  Concatenation(std::vector<int> inputs, std::vector<Chain> chains)
      : inputs_(std::move(inputs)), chains_(std::move(chains)) {}

  void operator()(od::Call& call) {
    const int64_t between_floats = Prepare(call);
    const int64_t channels = ChannelsOf({0, std::ssize(inputs_)});
    const od::Out<float> y = call.Output<float>(0, WithChannels(channels));
    const auto from_piece = [&](int64_t piece) {
      return Rows<float>{y.data() + ChannelsOf({0, piece}), channels};
    };
    for (int piece = 0; piece < std::ssize(inputs_); ++piece) {
      if (inputs_[piece] != kNone) Copy(call, call.input(inputs_[piece]), from_piece(piece));
    }
    const std::array between = {call.Scratch<float>(between_floats).data(),
                                call.Scratch<float>(between_floats).data()};
    for (Chain& chain : chains_) {
      Rows<const float> x{from_piece(chain.source.begin).first, channels};
      if (chain.source.size() == 0) {
        const od::In<float> input = call.input(chain.layers[0].images_input());
        x = {input.data(), input.dims().back()};
      }
      for (size_t i = 0; i < chain.layers.size(); ++i) {
        Convolution& layer = chain.layers[i];
        const bool is_last = i + 1 == chain.layers.size();
        const Rows<float> result = is_last
                                       ? from_piece(chain.piece)
                                       : Rows<float>{between[i % 2], layer.geometry().out_channels};
        layer.Run(call, x, result);
        x = {result.first, result.stride};
      }
    }
  }

 private:
  // Finds all shapes. Returns the size of the largest result that is no piece.
  int64_t Prepare(const od::Call& call) {
    widths_.assign(inputs_.size(), 0);
    pixels_.reset();
    for (int piece = 0; piece < std::ssize(inputs_); ++piece) {
      if (inputs_[piece] != kNone) SetPiece(piece, call.input(inputs_[piece]).dims());
    }
    int64_t largest = 0;
    for (Chain& chain : chains_) {
      od::DimVector dims = chain.source.size() > 0
                               ? WithChannels(ChannelsOf(chain.source))
                               : od::DimVector(call.input(chain.layers[0].images_input()).dims());
      for (Convolution& layer : chain.layers) {
        dims = layer.Prepare(call, dims);
        if (&layer != &chain.layers.back()) largest = std::max(largest, od::Product(dims));
      }
      SetPiece(chain.piece, dims);
    }
    return largest;
  }

  void SetPiece(int piece, od::Dims dims) {
    if (dims.size() != 4 || od::Product(dims) == 0) od::Decline("a piece is no batch of images");
    const std::array pixels = {dims[0], dims[1], dims[2]};
    if (pixels_.value_or(pixels) != pixels) od::Decline("the pieces differ in size");
    pixels_ = pixels;
    widths_[piece] = dims[3];
  }

  od::DimVector WithChannels(int64_t channels) const {
    return {(*pixels_)[0], (*pixels_)[1], (*pixels_)[2], channels};
  }
  int64_t ChannelsOf(Interval pieces) const {
    return std::reduce(widths_.begin() + pieces.begin, widths_.begin() + pieces.end);
  }

  static void Copy(const od::Call& call, od::In<float> x, Rows<float> y) {
    const int64_t width = x.dims().back();
    ForEachShare(call, x.size() / width, x.size() / (kGrainElements / 2),
                 [&](int64_t pixel, int64_t end) {
                   for (; pixel < end; ++pixel) std::copy_n(&x[pixel * width], width, y[pixel]);
                 });
  }

  std::vector<int> inputs_;
  std::vector<Chain> chains_;
  std::vector<int64_t> widths_;  // of the pieces
  std::optional<std::array<int64_t, 3>> pixels_;
};

using LayersByResult = std::map<int, const Layer*>;

// Gathers the pieces of one concatenation, and of those in it.
class Gatherer {
 public:
  Gatherer(const Fuser& fuser, const LayersByResult& layers)
      : fuser_(fuser), graph_(fuser.graph()), layers_(layers), draft_(graph_) {}

  static bool JoinsChannels(const od::Node& node) {
    if (node.op() != "ConcatV2" || !GivesFloats(node)) return false;
    const std::optional<od::Tensor> axis = node.input(node.input_count() - 1).constant();
    return axis && axis->rank() == 0 && (axis->Index(0) == 3 || axis->Index(0) == -1);
  }

  void Claim(Fuser& fuser, int root) {
    Gather(root, 0);
    if (found_.empty()) return;
    std::ranges::sort(found_, {},
                      [](const FoundChain& chain) { return chain.layers.back()->last; });
    std::vector<Concatenation::Chain> chains;
    for (const auto& [layers, piece] : found_) {
      Concatenation::Chain chain{.piece = piece};
      if (const auto range = ranges_.find(SourceOf(*layers[0]).node); range != ranges_.end())
        chain.source = range->second;
      for (const Layer* layer : layers) {
        const bool takes_images = layer == layers[0] && chain.source.size() == 0;
        chain.layers.push_back(MakeConvolution(fuser_, *layer, draft_, takes_images));
      }
      chains.push_back(std::move(chain));
    }
    draft_.Output({root, 0});
    const std::string label =
        od::Text("ConcatV2 in place, with ", chains.size(), " chains of Conv2D");
    fuser.Claim(draft_, Concatenation(std::move(inputs_), std::move(chains)), label);
  }

 private:
  struct FoundChain {
    std::vector<const Layer*> layers;
    int piece;
  };

  od_edge SourceOf(const Layer& layer) const {
    return graph_.source(layer.images.node, layer.images.index);
  }

  // The convolution whose result this is, if it has no other reader.
  const Layer* LayerOf(od_edge result) const {
    const auto found = layers_.find(result.node);
    if (found == layers_.end() || !fuser_.is_free(result.node) || graph_.use_count(result) != 1)
      return nullptr;
    return found->second;
  }

  // The layers from a concatenation up to this one. If none leads there, only this one.
  std::vector<const Layer*> ChainTo(const Layer* last) const {
    constexpr size_t kLongest = 8;
    std::vector<const Layer*> chain = {last};
    while (chain.size() < kLongest && LayerOf(SourceOf(*chain[0])) != nullptr)
      chain.insert(chain.begin(), LayerOf(SourceOf(*chain[0])));
    if (!readers_.contains(SourceOf(*chain[0]).node)) return {last};
    return chain;
  }

  void Gather(int concat, int depth) {
    constexpr int kDeepest = 256;
    draft_.Take(concat);
    const int count = graph_.node(concat).input_count() - 1;
    // An inner concatenation may join if its other readers are chains to these pieces.
    for (int i = 0; i < count; ++i) {
      const int source = graph_.source(concat, i).node;
      if (depth < kDeepest && fuser_.is_free(source) && JoinsChannels(graph_.node(source)))
        readers_.try_emplace(source, 1);
    }
    std::vector<std::vector<const Layer*>> chains(count);
    for (int i = 0; i < count; ++i) {
      const Layer* layer = LayerOf(graph_.source(concat, i));
      if (layer == nullptr) continue;
      chains[i] = ChainTo(layer);
      if (const auto read = readers_.find(SourceOf(*chains[i][0]).node); read != readers_.end())
        ++read->second;
    }
    for (int i = 0; i < count; ++i) {
      const od_edge source = graph_.source(concat, i);
      const int first = static_cast<int>(inputs_.size());
      const auto read = readers_.find(source.node);
      if (read != readers_.end() && read->second == graph_.use_count(source)) {
        Gather(source.node, depth + 1);
        ranges_[source.node] = {first, std::ssize(inputs_)};
      } else if (!chains[i].empty()) {
        found_.push_back({std::move(chains[i]), first});
        inputs_.push_back(kNone);
      } else {
        inputs_.push_back(draft_.Input({concat, i}));
      }
    }
  }

  const Fuser& fuser_;
  const od::Subgraph& graph_;
  const LayersByResult& layers_;
  Draft draft_;
  std::vector<int> inputs_;
  std::vector<FoundChain> found_;
  std::map<int, int> readers_;      // how many of an inner concatenation's are in the claim
  std::map<int, Interval> ranges_;  // the pieces of those that have joined
};

}  // namespace

void FuseConcatenations(Fuser& fuser, std::span<const Layer> layers) {
  LayersByResult convolutions;
  for (const Layer& layer : layers) {
    if (fuser.graph().node(layer.head).op() == "Conv2D") convolutions.emplace(layer.last, &layer);
  }
  // From the last node back, so that an outer concatenation comes before those in it.
  for (int node = fuser.graph().size(); !convolutions.empty() && node-- > 0;) {
    if (fuser.is_free(node) && Gatherer::JoinsChannels(fuser.graph().node(node)))
      Gatherer(fuser, convolutions).Claim(fuser, node);
  }
}

}  // namespace tuned
