// Pooling. Each output is reduced in registers and stored once.

#include <limits>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/pooling.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

using od::Interval;

// The two reducers. Lanes that a load leaves out are neutral.
struct Averaging {
  static Vec Neutral() { return Zero(); }
  static Vec Combine(Vec a, Vec b) { return a + b; }
  static float CombineLanes(Vec x) { return SumOfLanes(x); }
  static Vec Load(auto access, const float* x) { return access.Load(x); }
  static Vec Finish(Vec sum, Vec cells) { return sum / cells; }
};

struct Maximizing {
  static Vec Neutral() { return Splat(-std::numeric_limits<float>::infinity()); }
  static Vec Combine(Vec a, Vec b) { return Maximum(a, b); }
  static float CombineLanes(Vec x) {
    if (!hn::AllFalse(kFloats, hn::IsNaN(x))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(hn::MaxOfLanes(kFloats, x));
  }
  static Vec Load(auto access, const float* x) { return access.Load(x, Neutral()); }
  static Vec Finish(Vec largest, Vec /*cells*/) { return largest; }
};

// Strips visit their rows in an order that the CPU's own prefetcher does not follow.
void FetchAhead(const float* at) { __builtin_prefetch(at + 1024, 0, 2); }

// The input rows under one row of outputs.
struct Band {
  const float* first;
  int64_t count;
  int64_t stride;
};

// This and the next make kRows rows of outputs, whose bands lie `step` floats apart. Rows share the
// cost of the loops, and give the memory more streams to serve at once.
template <class Reducer, int kRows>
void PoolAlongChannels(const Pooling& pooling, Band band, int64_t step, float* y) {
  const int64_t channels = pooling.channels;
  const int64_t y_stride = pooling.cols.output * channels;
  for (int64_t col = 0; col < pooling.cols.output; ++col, y += channels) {
    const Interval cols = pooling.cols.Cells(col);
    const Vec cells = Splat(static_cast<float>(band.count * cols.size()));
    ForEachBlock(channels, [&](int64_t i, auto vectors, auto access) {
      Vec results[kRows * vectors];
      const auto for_each_result = [&](const auto& visit) {
        Unrolled<kRows * vectors>(
            [&](int n) { visit(results[n], n / vectors, n % vectors * kLanes); });
      };
      for_each_result([](Vec& result, int /*r*/, int /*at*/) { result = Reducer::Neutral(); });
      for (int64_t row = 0; row < band.count; ++row) {
        const float* x = band.first + row * band.stride + cols.begin * channels + i;
        for (int64_t left = cols.size(); left > 0; --left, x += channels) {
          for_each_result([&](Vec& result, int r, int at) {
            result = Reducer::Combine(result, access.Load(x + r * step + at));
          });
        }
      }
      for_each_result([&](Vec result, int r, int at) {
        access.Store(y + r * y_stride + i + at, Reducer::Finish(result, cells));
      });
    });
  }
}

// Lane i of the result is lane `lanes[i]` of `low` and `high` joined.
Vec Pick(Vec low, Vec high, const int32_t* lanes) {
  const auto indices = hn::LoadU(kInts, lanes);
  const auto last = hn::Set(kInts, kLanes - 1);
  const auto within = hn::IndicesFromVec(kFloats, indices & last);
  return hn::IfThenElse(hn::RebindMask(kFloats, indices > last), hn::TableLookupLanes(high, within),
                        hn::TableLookupLanes(low, within));
}

// Reduces a window at every position of kVectors vectors, then picks those that the stride keeps.
template <class Reducer, int kVectors, int kRows>
void PoolAlongRows(const Pooling& pooling, Band band, int64_t step, float* y) {
  const int64_t y_stride = pooling.cols.output * pooling.channels;
  for (const Strip& strip : pooling.strips) {
    Vec results[kRows][kVectors];
    Unrolled<kVectors>([&](int v) {
      Unrolled<kRows>([&](int r) {
        results[r][v] = Reducer::Neutral();
        FetchAhead(band.first + r * step + strip.input + v * kLanes);
        if (step > band.stride)
          FetchAhead(band.first + r * step + band.stride + strip.input + v * kLanes);
      });
    });
    for (int64_t tap = strip.taps.begin; tap < strip.taps.end; ++tap) {
      const int64_t start = strip.input + tap * pooling.channels;
      const Part inside[] = {{-start, band.stride - start},
                             {-start - kLanes, band.stride - start - kLanes}};
      const float* x = band.first + start;
      for (int64_t left = band.count; left > 0; --left, x += band.stride) {
        Unrolled<kRows>([&](int r) {
          Unrolled<kVectors>([&](int v) {
            const Vec value = Reducer::Load(inside[v], x + r * step + v * kLanes);
            results[r][v] = Reducer::Combine(results[r][v], value);
          });
        });
      }
    }
    const std::array lanes = strip.lanes;  // which no store can alias
    const Vec cells = Whole::Load(strip.cells.data()) * Splat(static_cast<float>(band.count));
    const Part outputs(strip.count);
    Unrolled<kRows>([&](int r) {
      const Vec kept = kVectors == 1 ? results[r][0]
                                     : Pick(results[r][0], results[r][kVectors - 1], lanes.data());
      FetchAhead(y + r * y_stride + strip.output);
      outputs.Store(y + r * y_stride + strip.output, Reducer::Finish(kept, cells));
    });
  }
}

template <class Reducer, int kRows>
void PoolBands(const Pooling& pooling, Band band, float* y) {
  const int64_t step = pooling.rows.stride * band.stride;
  if (pooling.strips.empty()) return PoolAlongChannels<Reducer, kRows>(pooling, band, step, y);
  if (pooling.cols.stride == 1) return PoolAlongRows<Reducer, 1, kRows>(pooling, band, step, y);
  PoolAlongRows<Reducer, 2, kRows>(pooling, band, step, y);
}

// For one channel and a window as wide as the image, whose cells are thus adjacent.
template <class Reducer>
float PoolWholeRows(Band band) {
  const int64_t count = band.count * band.stride;
  Vec result = Reducer::Neutral();
  ForEachVector(count, [&](int64_t i, auto access) {
    result = Reducer::Combine(result, Reducer::Load(access, band.first + i));
  });
  const Vec cells = Splat(static_cast<float>(count));
  return hn::GetLane(Reducer::Finish(Splat(Reducer::CombineLanes(result)), cells));
}

bool AreUnclipped(const od::WindowAxis& axis, int64_t first, int64_t count) {
  return first + count <= axis.output && axis.Start(first) >= 0 &&
         axis.Start(first + count - 1) + axis.window <= axis.input;
}

template <class Reducer>
[[gnu::flatten]] void PoolRows(const Pooling& shared, const float* x, float* y, Interval rows) {
  const Pooling pooling = shared;  // which no store can alias
  const int64_t stride = pooling.cols.input * pooling.channels;
  const int64_t y_stride = pooling.cols.output * pooling.channels;
  const bool whole_rows = y_stride == 1 && pooling.cols.Cells(0).size() == stride;
  int64_t image = rows.begin / pooling.rows.output;
  int64_t row = rows.begin % pooling.rows.output;
  for (int64_t done = rows.begin; done < rows.end;) {
    const Interval cells = pooling.rows.Cells(row);
    const Band band{x + (image * pooling.rows.input + cells.begin) * stride, cells.size(), stride};
    float* out = y + done * y_stride;
    int64_t taken = 1;
    if (whole_rows) {
      *out = PoolWholeRows<Reducer>(band);
    } else if (done + kPooledRows <= rows.end && AreUnclipped(pooling.rows, row, kPooledRows)) {
      PoolBands<Reducer, kPooledRows>(pooling, band, out);
      taken = kPooledRows;
    } else {
      PoolBands<Reducer, 1>(pooling, band, out);
    }
    done += taken;
    row += taken;
    if (row == pooling.rows.output) {
      row = 0;
      ++image;
    }
  }
}

// Each input cell gathers from the windows that cover it.
// One row of dx, where vectors along the channels would be nearly empty.
void SpreadAverages(const Pooling& pooling, const float* image, Interval down, float* dx) {
  const int64_t channels = pooling.channels;
  const int64_t dy_stride = pooling.cols.output * channels;
  std::fill_n(dx, pooling.cols.input * channels, 0.F);
  for (int64_t col = 0; col < pooling.cols.output && down.size() > 0; ++col) {
    const Interval cells = pooling.cols.Cells(col);
    for (int64_t channel = 0; channel < channels; ++channel) {
      float share = 0;
      for (int64_t r = down.begin; r < down.end; ++r)
        share += pooling.row_weights[r] * image[r * dy_stride + col * channels + channel];
      share *= pooling.col_weights[col];
      for (int64_t cell = cells.begin; cell < cells.end; ++cell)
        dx[cell * channels + channel] += share;
    }
  }
}

[[gnu::flatten]] void AverageGrad(const Pooling& shared, const float* dy, float* dx,
                                  Interval rows) {
  const Pooling pooling = shared;
  const int64_t channels = pooling.channels;
  const int64_t dy_stride = pooling.cols.output * channels;

  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* image = dy + row / pooling.rows.input * pooling.rows.output * dy_stride;
    const Interval down = pooling.row_windows[row % pooling.rows.input];
    if (channels <= 3) {
      SpreadAverages(pooling, image, down, std::exchange(dx, dx + pooling.cols.input * channels));
      continue;
    }
    for (const Interval across : pooling.col_windows) {
      ForEachBlock(channels, [&](int64_t i, auto vectors, auto access) {
        Vec sums[vectors];
        SetToZero(sums);
        for (int64_t r = down.begin; r < down.end; ++r) {
          for (int64_t c = across.begin; c < across.end; ++c) {
            const Vec weight = Splat(pooling.row_weights[r] * pooling.col_weights[c]);
            const float* source = image + r * dy_stride + c * channels + i;
            Unrolled<vectors>([&](int v) {
              sums[v] = hn::MulAdd(weight, access.Load(source + v * kLanes), sums[v]);
            });
          }
        }
        Unrolled<vectors>([&](int v) { access.Store(dx + i + v * kLanes, sums[v]); });
      });
      dx += channels;
    }
  }
}

// Each window's gradient goes to its first largest cell, or to its first NaN.
[[gnu::flatten]] void MaxGrad(const Pooling& shared, const float* image, const float* dy,
                              float* dx) {
  const Pooling pooling = shared;
  const int64_t channels = pooling.channels;
  const int64_t stride = pooling.cols.input * channels;
  std::fill_n(dx, pooling.rows.input * stride, 0.F);
  for (int64_t row = 0; row < pooling.rows.output; ++row) {
    const Interval rows = pooling.rows.Cells(row);
    for (int64_t col = 0; col < pooling.cols.output; ++col, dy += channels) {
      const Interval cols = pooling.cols.Cells(col);
      const auto for_each_cell = [&](const auto& visit) {
        for (int64_t r = rows.begin; r < rows.end; ++r) {
          for (int64_t c = cols.begin; c < cols.end; ++c) visit(r * stride + c * channels);
        }
      };
      ForEachVector(channels, [&](int64_t i, auto access) {
        Vec largest = Maximizing::Neutral();
        for_each_cell([&](int64_t at) { largest = Maximum(largest, access.Load(image + at + i)); });
        Vec unclaimed = access.Load(dy + i);
        for_each_cell([&](int64_t at) {
          const Vec x = access.Load(image + at + i);
          const Mask wins = hn::Or(hn::IsNaN(x), x == largest);
          const Vec claimed = hn::IfThenElseZero(wins, unclaimed);
          // A short vector's store would hold up the load of the next cell.
          if (channels < kLanes && hn::AllTrue(kFloats, claimed == Zero())) return;
          unclaimed = hn::IfThenZeroElse(wins, unclaimed);
          access.Store(dx + at + i, access.Load(dx + at + i) + claimed);
        });
      });
    }
  }
}

}  // namespace

void AddPoolingRoutines(Routines& routines) {
  routines.pooling = {PoolRows<Averaging>, PoolRows<Maximizing>, AverageGrad, MaxGrad};
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
