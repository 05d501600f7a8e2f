// The transforms of Winograd's F(2x2, 3x3). Each is a linear map along one axis, applied to the
// columns and then to the rows of a small square, with the channels in the lanes.

#include "simd/vector.h"

namespace tuned::OPDOCK_ISA {
namespace {

template <size_t kSize>
struct Line {
  Vec at[kSize];
};

Line<4> MapInput(Line<4> d) {
  return {d.at[0] - d.at[2], d.at[1] + d.at[2], d.at[2] - d.at[1], d.at[1] - d.at[3]};
}
Line<4> MapFilter(Line<3> g) {
  const Vec ends = g.at[0] + g.at[2];
  return {g.at[0], 0.5F * (ends + g.at[1]), 0.5F * (ends - g.at[1]), g.at[2]};
}
Line<2> MapOutput(Line<4> m) { return {m.at[0] + m.at[1] + m.at[2], m.at[1] - m.at[2] - m.at[3]}; }

// The transposes of the last two, for the filter's gradient.
Line<3> MapFilterBack(Line<4> u) {
  const Vec middle = 0.5F * (u.at[1] + u.at[2]);
  return {u.at[0] + middle, 0.5F * (u.at[1] - u.at[2]), middle + u.at[3]};
}
Line<4> MapOutputBack(Line<2> y) {
  return {y.at[0], y.at[0] + y.at[1], y.at[0] - y.at[1], -y.at[1]};
}

// Maps the square of `load(row, col)`, and hands the result to `store(row, col, value)`.
template <size_t kIn, size_t kOut, Line<kOut> (*kMap)(Line<kIn>), class Load, class Store>
void MapSquare(const Load& load, const Store& store) {
  Line<kIn> rows[kOut];
  Unrolled<kIn>([&](int col) {
    Line<kIn> column;
    Unrolled<kIn>([&](int row) { column.at[row] = load(row, col); });
    const Line<kOut> mapped = kMap(column);
    Unrolled<kOut>([&](int row) { rows[row].at[col] = mapped.at[row]; });
  });
  Unrolled<kOut>([&](int row) {
    const Line<kOut> mapped = kMap(rows[row]);
    Unrolled<kOut>([&](int col) { store(row, col, mapped.at[col]); });
  });
}

template <class Access>
auto Loader(Planes planes, int64_t at, Access access) {
  return [=](int row, int col) { return access.Load(planes[4 * row + col] + at); };
}
template <class Access>
auto Storer(Planes planes, int64_t at, Access access) {
  return [=](int row, int col, Vec value) { access.Store(planes[4 * row + col] + at, value); };
}

// Calls `visit(tile, offset, rows, cols)` with each tile's place in the images, and its size there.
template <class Visit>
void ForEachTile(Tiles tiles, const Visit& visit) {
  const int64_t across = (tiles.cols + 1) / 2;
  const int64_t down = (tiles.rows + 1) / 2;
  int64_t image = tiles.first / across / down;
  int64_t row = tiles.first / across % down * 2;
  int64_t col = tiles.first % across * 2;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    visit(tile, ((image * tiles.rows + row) * tiles.cols + col) * tiles.channels, tiles.rows - row,
          tiles.cols - col);
    col += 2;
    if (col >= tiles.cols) col = 0, row += 2;
    if (row >= tiles.rows) row = 0, ++image;
  }
}

[[gnu::flatten]] void FromInput(const float* origin, std::span<const int64_t> corners,
                                int64_t row_floats, int64_t channels, Planes planes) {
  for (int64_t tile = 0; tile < std::ssize(corners); ++tile) {
    ForEachVector(channels, [&](int64_t i, auto access) {
      const float* x = origin + corners[tile] + i;
      MapSquare<4, 4, MapInput>(
          [&](int row, int col) { return access.Load(x + row * row_floats + col * channels); },
          Storer(planes, tile * channels + i, access));
    });
  }
}

[[gnu::flatten]] void FromFilter(const float* filter, int64_t tap_floats, int64_t count,
                                 Planes planes) {
  ForEachVector(count, [&](int64_t i, auto access) {
    MapSquare<3, 4, MapFilter>(
        [&](int row, int col) { return access.Load(filter + (3 * row + col) * tap_floats + i); },
        Storer(planes, i, access));
  });
}

[[gnu::flatten]] void ToFilter(Planes planes, int64_t tap_floats, float* filter) {
  ForEachVector(tap_floats, [&](int64_t i, auto access) {
    MapSquare<4, 3, MapFilterBack>(Loader(planes, i, access), [&](int row, int col, Vec value) {
      access.Store(filter + (3 * row + col) * tap_floats + i, value);
    });
  });
}

[[gnu::flatten]] void ToOutput(Planes planes, Tiles tiles, Epilogue epilogue, float* y) {
  ForEachTile(tiles, [&](int64_t tile, int64_t offset, int64_t rows, int64_t cols) {
    ForEachVector(tiles.channels, [&](int64_t i, auto access) {
      const Finisher finish(epilogue, i, access);
      MapSquare<4, 2, MapOutput>(
          Loader(planes, tile * tiles.channels + i, access), [&](int row, int col, Vec value) {
            if (row >= rows || col >= cols) return;
            access.Store(y + offset + (row * tiles.cols + col) * tiles.channels + i, finish(value));
          });
    });
  });
}

[[gnu::flatten]] void FromOutput(const float* dy, Tiles tiles, Planes planes) {
  ForEachTile(tiles, [&](int64_t tile, int64_t offset, int64_t rows, int64_t cols) {
    ForEachVector(tiles.channels, [&](int64_t i, auto access) {
      const auto load = [&](int row, int col) {
        if (row >= rows || col >= cols) return Vec{};
        return access.Load(dy + offset + (row * tiles.cols + col) * tiles.channels + i);
      };
      MapSquare<2, 4, MapOutputBack>(load, Storer(planes, tile * tiles.channels + i, access));
    });
  });
}

}  // namespace

WinogradRoutines MakeWinogradRoutines() {
  return {FromInput, FromFilter, FromOutput, ToOutput, ToFilter};
}

}  // namespace tuned::OPDOCK_ISA
