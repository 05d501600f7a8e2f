// Sampling boxes of NHWC images on a grid, and its gradients.
#include <cmath>

#include "drivers/rows.h"

namespace portable {
namespace {

// A position along one axis of the image, between two cells.
struct Sample {
  bool is_inside;
  int64_t low;
  int64_t high;
  float fraction;
  float progress;  // from 0 at the box's first edge to 1 at its second
};

// The four neighbours of one sample of a crop, as offsets of their first channels.
struct Cell {
  int64_t box;
  int64_t output;
  const Sample& y;
  const Sample& x;
  std::array<int64_t, 4> corners;  // the top two, then the bottom two
};

class Crops {
 public:
  Crops(od::Call& call, od::Dims images, od::In<float> boxes, od::Tensor box_ind, od::Dims size,
        bool is_nearest)
      : images_(images),
        boxes_(boxes),
        height_(size[0]),
        width_(size[1]),
        is_nearest_(is_nearest),
        columns_(call, std::max<int64_t>(width_, 0)) {
    od::Require(images.size() == 4 && images[1] > 0 && images[2] > 0,
                "the images must have rank 4, a height and a width, but have shape ", images);
    od::Require(height_ > 0 && width_ > 0, "the crops' size, ", size, ", must be positive");
    if (boxes.size() > 0 || box_ind.size() > 0) {
      box_ind.RequireRank(1, "box_ind");
      RequireDims(boxes, Sizes(box_ind.size(), 4), "boxes");
    }
    od::Require(std::ranges::all_of(boxes, [](float edge) { return std::isfinite(edge); }),
                "boxes must be finite");
    sources_ = IndicesBelow(call, box_ind, images[0], "box_ind");
  }

  std::array<int64_t, 4> dims() const {
    return Sizes(sources_.size(), height_, width_, images_[3]);
  }

  // Calls `visit(cell)` for each sample of boxes [begin, end).
  template <class Visit>
  void ForEachCell(int64_t begin, int64_t end, int worker, const Visit& visit) const {
    Sample* columns = columns_.Of(worker);
    const int64_t channels = images_[3];
    if (channels == 0) return;
    for (int64_t box = begin; box < end; ++box) {
      const float* edges = boxes_.data() + 4 * box;
      for (int64_t j = 0; j < width_; ++j)
        columns[j] = Locate(edges[1], edges[3], j, width_, images_[2]);
      for (int64_t i = 0; i < height_; ++i) {
        const Sample y = Locate(edges[0], edges[2], i, height_, images_[1]);
        const int64_t top = (sources_[box] * images_[1] + y.low) * images_[2];
        const int64_t bottom = (sources_[box] * images_[1] + y.high) * images_[2];
        for (int64_t j = 0; j < width_; ++j) {
          const Sample& x = columns[j];
          visit(Cell{box,
                     ((box * height_ + i) * width_ + j) * channels,
                     y,
                     x,
                     {(top + x.low) * channels, (top + x.high) * channels,
                      (bottom + x.low) * channels, (bottom + x.high) * channels}});
        }
      }
    }
  }

 private:
  Sample Locate(float from, float to, int64_t step, int64_t steps, int64_t size) const {
    const auto last = static_cast<float>(size - 1);
    const auto gaps = static_cast<float>(steps - 1);
    float at = steps > 1 ? from * last + static_cast<float>(step) * ((to - from) * last / gaps)
                         : 0.5F * (from + to) * last;
    if (!(at >= 0 && at <= last)) return {};
    if (is_nearest_) at = std::round(at);
    const int64_t low = std::min(static_cast<int64_t>(at), size - 1);
    const float fraction = at - static_cast<float>(low);
    return {true, low, std::min(fraction > 0 ? low + 1 : low, size - 1), fraction,
            steps > 1 ? static_cast<float>(step) / gaps : 0.5F};
  }

  od::Dims images_;
  od::In<float> boxes_;
  int64_t height_;
  int64_t width_;
  bool is_nearest_;
  PerWorker<Sample> columns_;
  std::span<const int64_t> sources_;
};

class CropAndResize {
 public:
  explicit CropAndResize(const od::Node& node)
      : is_nearest_(node.Str("method") == "nearest"), outside_(node.Float("extrapolation_value")) {}

  void operator()(od::Call& call, od::Tensor images, od::In<float> boxes, od::Tensor box_ind,
                  od::Tensor crop_size) const {
    const Crops crops(call, images.dims(), boxes, box_ind, IndexVector(crop_size, "crop_size", 2),
                      is_nearest_);
    const od::Out<float> output = call.Output<float>(0, crops.dims());
    if (output.size() == 0) return;
    const float* input = ElementsAs<float>(call, images);
    const int64_t channels = images.dim(3);
    call.ParallelFor(output.dim(0), Grain(kFunctionCost * output.size() / output.dim(0)),
                     [&](int64_t begin, int64_t end, int worker) {
                       crops.ForEachCell(begin, end, worker, [&](const Cell& cell) {
                         float* pixel = output.data() + cell.output;
                         if (!cell.y.is_inside || !cell.x.is_inside)
                           return void(std::fill_n(pixel, channels, outside_));
                         const auto [a, b, c, d] = cell.corners;
                         const float across = cell.x.fraction;
                         const float down = cell.y.fraction;
                         for (int64_t k = 0; k < channels; ++k) {
                           const float top = input[a + k] + (input[b + k] - input[a + k]) * across;
                           const float bottom =
                               input[c + k] + (input[d + k] - input[c + k]) * across;
                           pixel[k] = top + (bottom - top) * down;
                         }
                       });
                     });
  }

 private:
  bool is_nearest_;
  float outside_;
};

class GradImage {
 public:
  explicit GradImage(const od::Node& node) : is_nearest_(node.Str("method") == "nearest") {}

  void operator()(od::Call& call, od::In<float> gradient, od::In<float> boxes, od::Tensor box_ind,
                  od::Tensor image_size) const {
    gradient.RequireRank(4, "grads");
    const od::DimVector dims = ShapeArgument(image_size, "image_size");
    const Crops crops(call, dims, boxes, box_ind, gradient.dims().subspan(1, 2), is_nearest_);
    RequireDims(gradient, crops.dims(), "grads");
    const ResultAs<float> sums(call, call.Output(0, dims));
    sums.Zero();
    crops.ForEachCell(0, gradient.dim(0), 0, [&](const Cell& cell) {
      for (int corner = 0; corner < 4 && cell.y.is_inside && cell.x.is_inside; ++corner) {
        const float weight = (corner < 2 ? 1 - cell.y.fraction : cell.y.fraction) *
                             (corner % 2 == 0 ? 1 - cell.x.fraction : cell.x.fraction);
        for (int64_t k = 0; k < dims[3]; ++k)
          sums[cell.corners[corner] + k] += weight * gradient[cell.output + k];
      }
    });
    sums.Finish();
  }

 private:
  bool is_nearest_;
};

void GradBoxes(od::Call& call, od::In<float> gradient, od::Tensor images, od::In<float> boxes,
               od::Tensor box_ind) {
  gradient.RequireRank(4, "grads");
  const Crops crops(call, images.dims(), boxes, box_ind, gradient.dims().subspan(1, 2), false);
  RequireDims(gradient, crops.dims(), "grads");
  const od::Out<float> sums = ZeroOutput(call, 0, Sizes(gradient.dim(0), 4));
  const float* input = ElementsAs<float>(call, images);
  crops.ForEachCell(0, gradient.dim(0), 0, [&](const Cell& cell) {
    const auto [a, b, c, d] = cell.corners;
    for (int64_t k = 0; k < images.dim(3) && cell.y.is_inside && cell.x.is_inside; ++k) {
      const float dy = gradient[cell.output + k];
      const float down =
          dy * static_cast<float>(images.dim(1) - 1) *
          std::lerp(input[c + k] - input[a + k], input[d + k] - input[b + k], cell.x.fraction);
      const float across =
          dy * static_cast<float>(images.dim(2) - 1) *
          std::lerp(input[b + k] - input[a + k], input[d + k] - input[c + k], cell.y.fraction);
      float* edges = sums.data() + 4 * cell.box;
      edges[0] += down * (1 - cell.y.progress);
      edges[1] += across * (1 - cell.x.progress);
      edges[2] += down * cell.y.progress;
      edges[3] += across * cell.x.progress;
    }
  });
}

}  // namespace

void RegisterImagesCrop(od::Plugin& plugin) {
  plugin.Kernel<CropAndResize>("CropAndResize");
  plugin.Kernel<GradImage>("CropAndResizeGradImage");
  plugin.Kernel<GradBoxes>("CropAndResizeGradBoxes");
}

}  // namespace portable
