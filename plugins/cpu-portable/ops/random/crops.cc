// A random crop of an image that covers enough of some object. The arithmetic is in floats, and
// rounds where TensorFlow's does, so that equal seeds give the same crop.
#include "drivers/random.h"

namespace portable {
namespace {

// In pixels. The ends are exclusive.
struct Box {
  float Area() const { return static_cast<float>((bottom - top) * (right - left)); }
  float AreaWithin(const Box& other) const {
    const Box both{std::max(top, other.top), std::max(left, other.left),
                   std::min(bottom, other.bottom), std::min(right, other.right)};
    return both.top < both.bottom && both.left < both.right ? both.Area() : 0;
  }

  int64_t top;
  int64_t left;
  int64_t bottom;
  int64_t right;
};

struct Range {
  Range(const od::Node& node, const char* name) {
    const std::span<const float> ends = node.Floats(name);
    od::Require(ends.size() == 2 && ends[0] > 0 && ends[1] > 0 && std::isfinite(ends[0] + ends[1]),
                name, " must be two positive numbers");
    low = ends[0];
    high = ends[1];
  }

  float low;
  float high;
};

// To the nearest number of pixels, or to one that no image has.
int64_t Pixels(float length) { return std::lrint(std::min(length, 0x1p31F)); }

// A crop of this aspect, whose height is spread evenly over those that give an area in the range.
std::optional<Box> ProposeCrop(const Box& image, Range areas, float aspect, Philox& words) {
  if (image.Area() == 0 || areas.low > areas.high || aspect <= 0) return std::nullopt;
  const auto image_width = static_cast<float>(image.right);
  const float least = areas.low * image_width * static_cast<float>(image.bottom);
  const float most = areas.high * image_width * static_cast<float>(image.bottom);
  const auto width_at = [&](int64_t height) { return Pixels(static_cast<float>(height) * aspect); };
  const auto area_at = [&](int64_t height) {
    return static_cast<float>(height * width_at(height));
  };
  const auto below = [&](int64_t limit) -> int64_t {
    return limit > 0 ? Below(words, static_cast<uint32_t>(limit)) : 0;
  };

  int64_t tallest = Pixels(std::sqrt(most / aspect));
  if (width_at(tallest) > image.right) {
    tallest = static_cast<int64_t>((image_width + 0.5 - 1e-7) / aspect);
    if (width_at(tallest) > image.right) --tallest;
  }
  tallest = std::min(tallest, image.bottom);
  int64_t height = std::min(Pixels(std::sqrt(least / aspect)), tallest);
  if (height < tallest) height += below(tallest - height + 1);
  if (area_at(height) < least) ++height;
  if (area_at(height) > most) --height;

  const int64_t width = width_at(height);
  const bool fits = height > 0 && height <= image.bottom && width > 0 && width <= image.right;
  if (!fits || area_at(height) < least || area_at(height) > most) return std::nullopt;
  const int64_t top = below(image.bottom - height);
  const int64_t left = below(image.right - width);
  return Box{top, left, top + height, left + width};
}

template <class Source>
class DistortedBox {
 public:
  explicit DistortedBox(const od::Node& node)
      : source_(SourceFor(node)),
        aspects_(node, "aspect_ratio_range"),
        areas_(node, "area_range"),
        attempts_(node.Int("max_attempts")),
        least_cover_(node.Has("min_object_covered") ? node.Float("min_object_covered") : 0),
        takes_whole_(node.Bool("use_image_if_no_bounding_boxes")) {
    od::Require(areas_.low <= 1 && areas_.high <= 1, "area_range may not pass 1");
    od::Require(attempts_ > 0 && attempts_ <= kMostAttempts, "max_attempts must be from 1 to ",
                kMostAttempts);
  }

  void operator()(od::Call& call, od::Tensor image_size, od::In<float> boxes) const {
    const od::DimVector size = IndexVector(image_size, "image_size", 3);
    od::Require(
        std::min(size[0], size[1]) >= 0 && std::in_range<int32_t>(std::max(size[0], size[1])),
        "an image cannot have the size ", od::Dims(size));
    const Box image{0, 0, size[0], size[1]};
    float least_cover = least_cover_;
    if (call.input_count() > 2)
      least_cover = od::In<float>(call.input(2)).Scalar("min_object_covered");
    od::Require(least_cover >= 0, "min_object_covered may not be negative");

    const Box crop = Choose(call, image, Objects(call, boxes, image), least_cover);
    OutputIndices(call, 0, Sizes(3), Sizes(crop.top, crop.left, 0));
    const auto extent = Sizes(crop.bottom - crop.top, crop.right - crop.left, -1);
    ConvertInto(call, OD_INT64, extent.data(), call.Output(1, Sizes(3)));
    const od::Out<float> corners = call.Output<float>(2, Sizes(1, 1, 4));
    for (int i = 0; const int64_t edge : {crop.top, crop.left, crop.bottom, crop.right}) {
      corners[i] = static_cast<float>(edge) / static_cast<float>(size[i % 2]);
      ++i;
    }
  }

 private:
  static constexpr int64_t kMostAttempts = 1'000'000;

  static Source SourceFor([[maybe_unused]] const od::Node& node) {
    if constexpr (std::is_same_v<Source, Stream>) {
      return Stream(node);
    } else {
      return {};
    }
  }

  std::span<const Box> Objects(od::Call& call, od::In<float> boxes, const Box& image) const {
    od::Require(boxes.rank() == 3 && boxes.dim(2) == 4,
                "bounding_boxes must have shape [batch,boxes,4], but has shape ", boxes.dims());
    od::Require(std::ranges::all_of(boxes, [](float x) { return x >= 0 && x <= 1; }),
                "the corners of bounding_boxes must lie from 0 to 1");
    od::Require(boxes.size() > 0 || takes_whole_,
                "there are no bounding_boxes; give some, or set use_image_if_no_bounding_boxes");
    if (boxes.size() == 0) return {&image, 1};
    const std::span<Box> objects = call.Scratch<Box>(boxes.size() / 4);
    const auto edge = [&](size_t i, int64_t side) {
      return static_cast<int64_t>(boxes.data()[i] * static_cast<float>(side));
    };
    for (size_t i = 0; i < objects.size(); ++i) {
      objects[i] = {edge(4 * i, image.bottom), edge(4 * i + 1, image.right),
                    edge(4 * i + 2, image.bottom), edge(4 * i + 3, image.right)};
    }
    return objects;
  }

  // The whole image, if no attempt succeeds.
  Box Choose(od::Call& call, const Box& image, std::span<const Box> objects,
             float least_cover) const {
    Philox words(source_.ReserveBlocks(call, attempts_));
    for (int64_t attempt = 0; attempt < attempts_; ++attempt) {
      call.CheckCancelled();
      const float aspect = Uniform<float>(words) * (aspects_.high - aspects_.low) + aspects_.low;
      const std::optional<Box> crop = ProposeCrop(image, areas_, aspect, words);
      if (!crop) continue;
      for (const Box& object : objects) {
        if (object.Area() >= 1 && crop->AreaWithin(object) / object.Area() >= least_cover) {
          return *crop;
        }
      }
    }
    return image;
  }

  Source source_;
  Range aspects_;
  Range areas_;
  int64_t attempts_;
  float least_cover_;
  bool takes_whole_;
};

}  // namespace

void RegisterRandomCrops(od::Plugin& plugin) {
  plugin.Kernel<DistortedBox<Stream>>("SampleDistortedBoundingBox");
  plugin.Kernel<DistortedBox<Stream>>("SampleDistortedBoundingBoxV2");
  plugin.Kernel<DistortedBox<Seeded<3>>>("StatelessSampleDistortedBoundingBox");
}

}  // namespace portable
