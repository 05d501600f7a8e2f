// A 1x1 convolution and the depthwise one after it, as in the blocks of MobileNet and EfficientNet.
//
// The tensor between them is the block's largest. Here a task makes a few of its rows at a time, in
// a ring that stays in the task's own cache. Tasks that cut an image by rows each make the rows at
// their edges for themselves, which is cheaper than fetching them from another core.

#include "convolvers/depthwise_image.h"
#include "fusion/layer.h"

namespace tuned {
namespace {

using od::Interval;
using od::WindowGeometry;

class Expansion {
 public:
  Expansion(const Context& context, Convolution pointwise, Convolution depthwise)
      : context_(context), pointwise_(std::move(pointwise)), depthwise_(std::move(depthwise)) {}

  void operator()(od::Call& call) {
    const od::In<float> x = call.input(pointwise_.images_input());
    const od::DimVector between = pointwise_.Prepare(call, x.dims());
    const od::DimVector dims = depthwise_.Prepare(call, between);
    const WindowGeometry& g = depthwise_.geometry();
    if (x.size() == 0 || od::Product(dims) == 0) od::Decline("there is nothing to convolve");
    const od::Out<float> y = call.Output<float>(0, dims);
    const Rows<const float> pixels{x.data(), x.dims().back()};
    const Rows<float> result{y.data(), g.out_channels};
    if (!IsPointwise(pointwise_.geometry()) || g.out_channels != g.in_channels ||
        g.groups != g.in_channels) {
      const Rows<float> whole{call.Scratch<float>(od::Product(between)).data(), g.in_channels};
      pointwise_.Run(call, pixels, whole);
      return depthwise_.Run(call, {whole.first, whole.stride}, result);
    }

    // Per pixel of the input. A term of the depthwise sum costs some three of a product's.
    const int64_t terms =
        pixels.stride + 3 * g.rows.window * g.cols.window / (g.rows.stride * g.cols.stride);
    const Tiling::Problem problem{
        .batch = g.batch,
        .m = g.rows.output,
        .n = g.in_channels,
        .k = terms,
        .a_width = pixels.stride,
        .col_unit = context_.lanes,
        .threads = call.threads(),
        .row_size = g.rows.stride * g.cols.input,
        .overlap = std::max<int64_t>(Span(g.rows) - g.rows.stride, 0) * g.cols.input};
    const Tiling& tiling = tilings_.Get(problem, [&] { return Tiling(problem); });
    // Rows come in groups that repay reading the filter. The ring holds a window and such a group.
    constexpr int64_t kPixelsInGroup = 112;
    const int64_t group = std::min(CeilDiv(kPixelsInGroup, g.cols.input), g.rows.input);
    const int64_t ring_rows =
        CeilDiv(std::min(Span(g.rows) + group - 1, g.rows.input), group) * group;
    const WorkerScratch rings(call, ring_rows * g.cols.input * tiling.most_cols());
    const Convolver::Operands first = pointwise_.OperandsFor(call, pixels, {});
    const Convolver::Operands second = depthwise_.OperandsFor(call, {}, result);
    tiling.ForEachTile(call, [&](const Tiling::Tile& tile, int worker) {
      const DepthwiseImage image(context_, g, second, tile.matrix, tile.cols);
      const int64_t first_row = std::max<int64_t>(g.rows.Start(tile.rows.begin), 0);
      const auto end_for = [&](int64_t row) {
        return std::min(g.rows.Start(row) + Span(g.rows), g.rows.input);
      };
      int64_t made = first_row;
      for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
        for (; made < end_for(row); made += group) {
          float* place =
              rings[worker] + (made - first_row) % ring_rows * g.cols.input * tile.cols.size();
          Expand(first, tile, {made, std::min(made + group, end_for(tile.rows.end - 1))}, place);
        }
        image.Run(row, {rings[worker], first_row, ring_rows});
      }
    });
  }

 private:
  static int64_t Span(const od::WindowAxis& axis) { return (axis.window - 1) * axis.dilation + 1; }

  // The tile's channels in these rows of its image.
  void Expand(const Convolver::Operands& operands, const Tiling::Tile& tile, Interval rows,
              float* target) const {
    const WindowGeometry& g = pointwise_.geometry();
    const BlockFormula& epilogue = operands.absorbed.epilogue;
    const int64_t pixel = (tile.matrix * g.rows.input + rows.begin) * g.cols.input;
    const int64_t element = pixel * g.out_channels + tile.cols.begin;
    const Product product{.m = rows.size() * g.cols.input,
                          .n = tile.cols.size(),
                          .k = operands.first.stride,
                          .a = operands.first[pixel],
                          .a_rows = {operands.first.stride},
                          .a_cols = {1},
                          .b = operands.second + tile.cols.begin,
                          .b_stride = g.out_channels,
                          .c = target,
                          .c_stride = tile.cols.size(),
                          .epilogue = epilogue.in_registers().From(tile.cols.begin, element),
                          .arithmetic = operands.arithmetic};
    context_.matrix.multiply(product);
    epilogue.ApplyRest(
        {element, g.out_channels, product.m, product.n, {target, product.n}, {target, product.n}});
  }

  const Context& context_;
  Convolution pointwise_, depthwise_;
  PlanCache<Tiling, Tiling::Problem> tilings_;
};

}  // namespace

void FuseExpansions(Fuser& fuser, std::span<const Layer> layers) {
  const od::Subgraph& graph = fuser.graph();
  std::map<int, const Layer*> pointwise;  // by their last nodes
  for (const Layer& layer : layers) {
    const od::Node head = graph.node(layer.head);
    if (!fuser.is_free(layer.head)) continue;
    if (LooksPointwise(head) && layer.prologue.empty() && layer.pad == kNone)
      pointwise.emplace(layer.last, &layer);
    const od_edge source = graph.source(layer.images.node, layer.images.index);
    const auto before = pointwise.find(source.node);
    if (head.op() != "DepthwiseConv2dNative" || before == pointwise.end() ||
        graph.use_count(source) != 1)
      continue;
    Draft draft(graph);
    Convolution first = MakeConvolution(fuser, *before->second, draft, /*takes_images=*/true);
    Convolution second = MakeConvolution(fuser, layer, draft, /*takes_images=*/false);
    draft.Output({layer.last, 0});
    fuser.Claim(draft, Expansion(fuser.context(), std::move(first), std::move(second)),
                "Conv2D+DepthwiseConv2dNative, with epilogues");
  }
}

}  // namespace tuned
