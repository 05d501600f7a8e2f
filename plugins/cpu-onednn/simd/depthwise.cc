// Depthwise convolution. Vectors run along the channels, and a tile of adjacent outputs shares the
// loads of the cells in which their windows overlap. A table says where each cell is, so the loop
// has no branch for the edge of the image: padding points at zeros.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

using od::Interval;

constexpr int kPixels = kRegisters == 32 ? 8 : 6;

constexpr int kMostTapRows = 8;
constexpr int64_t kMostChannels = 2048;  // at a time
alignas(64) constexpr std::array<float, kMostChannels> kZeros{};

// The cells that one row of outputs reads.
class InputRows {
 public:
  InputRows(const Depthwise& d, int64_t output_row)
      : d_(d), taps_(d.rows.Taps(output_row)), start_(d.rows.Start(output_row) - d.first_row) {}

  Interval taps() const { return taps_; }
  const float* operator[](int64_t tap) const {
    return d_.x + (start_ + tap * d_.rows.dilation) % d_.x_rows * d_.cols.input * d_.channels;
  }

 private:
  const Depthwise& d_;
  Interval taps_;
  int64_t start_;
};

template <int kWindow, int kStride>
struct Tile {
  static constexpr int kCells = (kPixels - 1) * kStride + kWindow;

  const float* cells[kMostTapRows][kCells];
  int64_t rows;
  // Where each output goes. Those past the end of the row repeat the last one.
  int64_t outputs[kPixels];
  const float* filter;
  int64_t filter_stride;
  Epilogue epilogue;
  float* y;
  int64_t channels;
};

// Adds `x_offset` to the cells, and `y_offset` to the outputs.
template <int kWindow, int kStride>
[[gnu::flatten, gnu::noinline]] void ConvolveTile(const Tile<kWindow, kStride>& tile,
                                                  int64_t x_offset, int64_t y_offset) {
  ForEachVector(tile.channels, [&](int64_t i, auto access) {
    Vec sums[kPixels];
    SetToZero(sums);
    const float* filter = tile.filter + i;
    for (int64_t row = 0; row < tile.rows; ++row) {
      Vec weights[kWindow];
      Unrolled<kWindow>([&](int tap) {
        weights[tap] = access.Load(std::exchange(filter, filter + tile.filter_stride));
      });
      Unrolled<Tile<kWindow, kStride>::kCells>([&](auto at) {
        const Vec value = access.Load(tile.cells[row][at] + (x_offset + i));
        Unrolled<kPixels>([&](auto p) {
          if constexpr (constexpr int kTap = at - p * kStride; kTap >= 0 && kTap < kWindow)
            sums[p] = hn::MulAdd(value, weights[kTap], sums[p]);
        });
      });
    }
    ApplyEpilogue<kPixels>(
        tile.epilogue, [&](const auto& visit) { visit(sums, i, access); },
        [&](int p) { return y_offset + tile.outputs[p]; });
    // Backwards, so that the last real output overwrites those that repeat its place.
    float* y = tile.y + y_offset + i;
    Unrolled<kPixels>(
        [&](int p) { access.Store(y + tile.outputs[kPixels - 1 - p], sums[kPixels - 1 - p]); });
  });
}

template <int kWindow, int kStride>
void ConvolveChannels(const Depthwise& d, int64_t output_row, Interval channels) {
  constexpr int kCells = Tile<kWindow, kStride>::kCells;
  const InputRows input(d, output_row);
  Tile<kWindow, kStride> tile;
  tile.rows = input.taps().size();
  tile.filter = d.filter + input.taps().begin * kWindow * d.all_channels + channels.begin;
  tile.filter_stride = d.all_channels;
  tile.epilogue = d.epilogue.From(channels.begin, channels.begin);
  tile.y = d.y + channels.begin;
  tile.channels = channels.size();
  const float* rows[kMostTapRows];
  for (int64_t row = 0; row < tile.rows; ++row)
    rows[row] = input[input.taps().begin + row] + channels.begin;

  std::optional<int64_t> table_start;  // if the table is that of a tile with no padding
  for (int64_t col = 0; col < d.cols.output; col += kPixels) {
    const int64_t start = d.cols.Start(col);
    const int64_t pixels = std::min<int64_t>(kPixels, d.cols.output - col);
    const bool is_inside = start >= 0 && start + kCells <= d.cols.input && pixels == kPixels;
    if (!is_inside || !table_start) {
      for (int64_t at = 0; at < kCells; ++at) {
        const bool exists = start + at >= 0 && start + at < d.cols.input;
        for (int64_t row = 0; row < tile.rows; ++row)
          tile.cells[row][at] = exists ? rows[row] + (start + at) * d.channels : kZeros.data();
      }
      for (int64_t p = 0; p < kPixels; ++p)
        tile.outputs[p] = std::min(p, pixels - 1) * d.all_channels;
      table_start = is_inside ? std::optional(start) : std::nullopt;
    }
    ConvolveTile(tile, (start - table_start.value_or(start)) * d.channels,
                 (output_row * d.cols.output + col) * d.all_channels);
  }
}

// For any window. It leaves the padding out.
[[gnu::flatten]] void ConvolvePixels(const Depthwise& d, int64_t output_row) {
  const InputRows input(d, output_row);
  for (int64_t col = 0; col < d.cols.output; ++col) {
    const Interval taps = d.cols.Taps(col);
    const int64_t output = (output_row * d.cols.output + col) * d.all_channels;
    ForEachBlock(d.channels, [&](int64_t i, auto vectors, auto access) {
      Vec sums[vectors][1];
      Unrolled<vectors>([&](int v) { sums[v][0] = Zero(); });
      for (int64_t row = input.taps().begin; row < input.taps().end; ++row) {
        const float* cells = input[row] + d.cols.Start(col) * d.channels + i;
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          const float* x = cells + tap * d.cols.dilation * d.channels;
          const float* filter = d.filter + (row * d.cols.window + tap) * d.all_channels + i;
          Unrolled<vectors>([&](int v) {
            sums[v][0] = hn::MulAdd(access.Load(x + v * kLanes), access.Load(filter + v * kLanes),
                                    sums[v][0]);
          });
        }
      }
      const auto for_each_column = [&](const auto& visit) {
        Unrolled<vectors>([&](int v) { visit(sums[v], i + v * kLanes, access); });
      };
      ApplyEpilogue<1>(d.epilogue, for_each_column, [&](int /*row*/) { return output; });
      Unrolled<vectors>([&](int v) { access.Store(d.y + output + i + v * kLanes, sums[v][0]); });
    });
  }
}

using Loop = void (*)(const Depthwise&, int64_t, Interval);

// Null if there is none for this convolution.
Loop ChooseTiles(const Depthwise& d) {
  if (!d.is_finite || d.cols.dilation != 1 || d.rows.window > kMostTapRows) return nullptr;
  const auto is = [&](int window, int stride) {
    return d.cols.window == window && d.cols.stride == stride;
  };
  if (is(3, 1)) return ConvolveChannels<3, 1>;
  if (is(3, 2)) return ConvolveChannels<3, 2>;
  if (is(5, 1)) return ConvolveChannels<5, 1>;
  if (is(5, 2)) return ConvolveChannels<5, 2>;
  if (is(7, 1)) return ConvolveChannels<7, 1>;
  return nullptr;
}

void ConvolveDepthwise(const Depthwise& d, int64_t output_row) {
  const Loop loop = ChooseTiles(d);
  if (loop == nullptr) return ConvolvePixels(d, output_row);
  for (int64_t first = 0; first < d.channels; first += kMostChannels)
    loop(d, output_row, {first, std::min(first + kMostChannels, d.channels)});
}

}  // namespace

void AddDepthwiseRoutines(Routines& routines) { routines.depthwise = ConvolveDepthwise; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
