// Pooling by a ratio that need not be whole (Graham, 2014). Random cuts divide the rows and the
// columns into stretches whose lengths differ by at most one.
#include <cmath>
#include <numeric>
#include <random>

#include "common/philox.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using Cuts = std::span<const int64_t>;

// The two ways to cut `size` cells into `cuts.size() - 1` stretches. Both draw from `position` as
// TensorFlow does, and move it on.
void CutByShuffling(int64_t size, std::span<int64_t> cuts, common::PhiloxPosition& position) {
  const std::span<int64_t> lengths = cuts.subspan(1);
  const int64_t count = std::ssize(lengths);
  for (int64_t i = 0; i < count; ++i) lengths[i] = size / count + (i < size % count ? 1 : 0);
  common::Philox random(position);
  position = position.Skip(CeilDiv(count, common::Philox::kWordsPerBlock));
  for (int64_t i = 0; i + 1 < count; ++i)
    std::swap(lengths[i], lengths[i + random.Next() % (count - i)]);
  cuts[0] = 0;
  std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
}

void CutEvenly(int64_t size, std::span<int64_t> cuts, common::PhiloxPosition& position) {
  const int64_t count = std::ssize(cuts) - 1;
  const int64_t shorter = size / count;
  const double step = static_cast<double>(size) / static_cast<double>(count);
  // A larger shift would make the first stretch too long, or the last too short.
  const double largest_shift =
      std::min(static_cast<double>(shorter + 2) / step - 1,
               static_cast<double>(size + 1 - shorter) / step - static_cast<double>(count - 1));
  const common::PhiloxPosition::Words words = position.Compute();
  position = position.Skip(1);
  const uint64_t bits = uint64_t{words[0] & 0xfffffU} << 32U | words[1];
  const double shift = static_cast<double>(bits) * 0x1p-52 * largest_shift;
  for (int64_t i = 1; i < count; ++i)
    cuts[i] = static_cast<int64_t>(std::ceil(step * (static_cast<double>(i) + shift))) - 1;
  cuts.front() = 0;
  cuts.back() = size;
}

// The input cells of one output pixel.
struct Region {
  // Calls `visit` with the offset of each cell's first channel.
  template <class Visit>
  void ForEachCell(const Visit& visit) const {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j) visit(first + i * row_stride + j * channels);
    }
  }

  int64_t first;
  int64_t output;
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t channels;
};

template <class T>
void Maximum(const Region& region, const T* x, T* y) {
  std::copy_n(x + region.first, region.channels, y);
  region.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < region.channels; ++c)
      y[c] = std::isnan(x[cell + c]) ? x[cell + c] : std::max(y[c], x[cell + c]);
  });
}

template <class T>
void Average(const Region& region, const T* x, T* y) {
  std::fill_n(y, region.channels, 0);
  region.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < region.channels; ++c) y[c] += x[cell + c];
  });
  const auto cells = static_cast<T>(region.height * region.width);
  for (int64_t c = 0; c < region.channels; ++c) y[c] /= cells;
}

// The first of equal maxima takes the whole gradient. NaN is the largest value.
template <class T>
void RouteToMaximum(const Region& region, const T* x, const T* dy, T* dx) {
  for (int64_t c = 0; c < region.channels; ++c) {
    int64_t best = region.first + c;
    region.ForEachCell([&](int64_t cell) {
      if (!(x[cell + c] <= x[best]) && !std::isnan(x[best])) best = cell + c;
    });
    dx[best] += dy[c];
  }
}

template <class T>
void Spread(const Region& region, const T* dy, T* dx) {
  const auto cells = static_cast<T>(region.height * region.width);
  region.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < region.channels; ++c) dx[cell + c] += dy[c] / cells;
  });
}

class FractionalKernel {
 public:
  explicit FractionalKernel(const od::Node& node)
      : is_max_(node.op().starts_with("FractionalMax")),
        dtype_(node.Type("T") == OD_INT32 ? OD_INT64 : node.Type("T")),
        overlap_(node.Bool("overlapping") ? 1 : 0) {}

 protected:
  static constexpr od::Types<float, double, int64_t> kTypes{};

  // No two tasks share an image, as regions may overlap.
  template <class Body>
  void ForEachRegion(od::Call& call, od::Dims input, Cuts rows, Cuts columns,
                     const Body& body) const {
    const int64_t channels = input[3];
    const int64_t image = od::Product(input.subspan(1));
    if (image == 0) return;
    call.ParallelFor(input[0], Grain(image), [&](int64_t begin, int64_t end) {
      int64_t output = begin * (std::ssize(rows) - 1) * (std::ssize(columns) - 1) * channels;
      for (int64_t n = begin; n < end; ++n) {
        for (size_t i = 0; i + 1 < rows.size(); ++i) {
          const int64_t height = std::min(rows[i + 1] + overlap_, input[1]) - rows[i];
          for (size_t j = 0; j + 1 < columns.size(); ++j, output += channels) {
            const int64_t width = std::min(columns[j + 1] + overlap_, input[2]) - columns[j];
            body(Region{n * image + (rows[i] * input[2] + columns[j]) * channels, output, height,
                        width, input[2] * channels, channels});
          }
        }
      }
    });
  }

  bool is_max_;
  od_dtype dtype_;  // in which to compute

 private:
  int64_t overlap_;
};

class Pool : FractionalKernel {
 public:
  explicit Pool(const od::Node& node)
      : FractionalKernel(node), cut_(node.Bool("pseudo_random") ? CutEvenly : CutByShuffling) {
    const std::span<const float> ratios = node.Floats("pooling_ratio");
    od::Require(ratios.size() == 4 && std::ranges::all_of(ratios, [](float r) { return r >= 1; }),
                "pooling_ratio must be 4 numbers, each at least 1");
    if (ratios[0] != 1 || ratios[3] != 1) od::Decline("only rows and columns can be pooled");
    ratios_ = {ratios[1], ratios[2]};
    const uint64_t seed = node.Int("seed");
    const uint64_t seed2 = node.Int("seed2");
    if (node.Bool("deterministic")) {
      start_ = {seed != 0 || seed2 != 0 ? seed : std::hash<std::string_view>()(node.name()), seed2,
                0};
    }
    od::Require(start_ || (seed == 0 && seed2 == 0), "a seed needs deterministic to be set");
  }

  void operator()(od::Call& call, od::Tensor input) const {
    input.RequireRank(4, "value");
    common::PhiloxPosition position = start_ ? *start_ : AnyPosition();
    const Cuts rows = OutputCuts(call, 1, position);
    const Cuts columns = OutputCuts(call, 2, position);
    const od::MutableTensor output =
        call.Output(0, Sizes(input.dim(0), rows.size() - 1, columns.size() - 1, input.dim(3)));
    Dispatch(dtype_, kTypes, [&]<class T>() {
      const T* x = ElementsAs<T>(call, input);
      const ResultAs<T> y(call, output);
      ForEachRegion(call, input.dims(), rows, columns, [&](const Region& region) {
        if (is_max_) return Maximum(region, x, y.data() + region.output);
        Average(region, x, y.data() + region.output);
      });
      y.Finish();
    });
  }

 private:
  static common::PhiloxPosition AnyPosition() {
    std::random_device entropy;
    return {entropy(), entropy(), 0};
  }

  // The cuts of axis 1 or 2 are the output of that number.
  Cuts OutputCuts(od::Call& call, int axis, common::PhiloxPosition& position) const {
    const int64_t size = call.input(0).dim(axis);
    const float ratio = ratios_[axis - 1];
    const auto count = std::min(static_cast<int64_t>(static_cast<float>(size) / ratio), size);
    od::Require(count > 0, "pooling_ratio ", ratio, " exceeds the size of axis ", axis, ", ", size);
    const std::span cuts(call.Output<int64_t>(axis, Sizes(count + 1)).data(), count + 1);
    cut_(size, cuts, position);
    return cuts;
  }

  decltype(&CutEvenly) cut_;
  std::array<float, 2> ratios_{};
  std::optional<common::PhiloxPosition> start_;  // of every call, if the op is deterministic
};

// The gradient and the cuts are the last three inputs.
struct PoolGradient : FractionalKernel {
  using FractionalKernel::FractionalKernel;

  void operator()(od::Call& call, od::Tensor first) const {
    const od::DimVector input =
        is_max_ ? od::DimVector(first.dims()) : IndexVector(first, "orig_input_tensor_shape", 4);
    od::Require(input.size() == 4, "orig_input must have rank 4, but has shape ", input);
    const od::Tensor gradient = call.input(call.input_count() - 3);
    gradient.RequireRank(4, "out_backprop");
    RequireDims(gradient, Sizes(input[0], gradient.dim(1), gradient.dim(2), input[3]),
                "out_backprop");
    if (is_max_) RequireDims(call.input(1), gradient.dims(), "orig_output");
    const auto cuts_of = [&](int axis) {
      const Cuts cuts = AllIndices(call, call.input(call.input_count() - 3 + axis));
      od::Require(std::ssize(cuts) == gradient.dim(axis) + 1 && cuts.front() >= 0 &&
                      cuts.back() <= input[axis] &&
                      std::ranges::adjacent_find(cuts, std::greater_equal()) == cuts.end(),
                  "the pooling sequence of axis ", axis, " must be ", gradient.dim(axis) + 1,
                  " rising numbers from 0 to ", input[axis]);
      return cuts;
    };
    const Cuts rows = cuts_of(1);
    const Cuts columns = cuts_of(2);
    // Shares of integers are summed before they are rounded.
    Dispatch(dtype_ == OD_INT64 && !is_max_ ? OD_FLOAT64 : dtype_, kTypes, [&]<class T>() {
      const T* x = is_max_ ? ElementsAs<T>(call, first) : nullptr;
      const T* dy = ElementsAs<T>(call, gradient);
      const ResultAs<T> dx(call, call.Output(0, input));
      dx.Zero();
      ForEachRegion(call, input, rows, columns, [&](const Region& region) {
        if (is_max_) return RouteToMaximum(region, x, dy + region.output, dx.data());
        Spread(region, dy + region.output, dx.data());
      });
      dx.Finish();
    });
  }
};

}  // namespace

void RegisterFractionalPooling(od::Plugin& plugin) {
  for (const char* op : {"FractionalAvgPool", "FractionalMaxPool"}) {
    plugin.Kernel<Pool>(op);
    plugin.Kernel<PoolGradient>(od::Text(op, "Grad").c_str());
  }
}

}  // namespace portable
