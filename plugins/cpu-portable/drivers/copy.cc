// A box is copied in tiles of two axes, small enough for the first-level cache. One is the last
// axis. If the source's neighbours lie along another, as in a transposition, that is the second, so
// that each cache line of both arrays is used whole.
#include "drivers/copy.h"

namespace portable {
namespace {

constexpr int64_t kTileElements = 4096;
constexpr int64_t kTransposedSide = 64;

// The strides are in bytes.
struct Extent {
  int64_t size;
  int64_t source_stride;
  int64_t target_stride;
};

// As a lambda, it would load its captures again after each store.
template <class Width>
void CopyRowsOf(Width width, int64_t rows, const std::byte* source, int64_t source_pitch,
                std::byte* target, int64_t target_pitch) {
#pragma GCC unroll 4
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(target + row * target_pitch, source + row * source_pitch, width);
}

void CopyElements(Extent rows, Extent columns, int64_t size, const std::byte* source,
                  std::byte* target) {
  constexpr int64_t kShortLoop = 8;
  if (columns.size < kShortLoop && rows.size > columns.size) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.size; ++row) {
    CopyRows(columns.size, size, source + row * rows.source_stride, columns.source_stride,
             target + row * rows.target_stride, columns.target_stride);
  }
}

// For elements of four bytes, whose rows are adjacent in the source and columns in the target.
void TransposeWords(Extent rows, Extent columns, const std::byte* source, std::byte* target) {
  using Four [[gnu::vector_size(16)]] = uint32_t;
  constexpr int64_t kWord = sizeof(uint32_t);
  const int64_t whole_rows = rows.size / 4 * 4;
  const int64_t whole_columns = columns.size / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      const auto load = [&](int64_t k) {
        Four words;
        std::memcpy(&words, source + row * kWord + (column + k) * columns.source_stride,
                    sizeof words);
        return words;
      };
      const auto store = [&](int64_t k, Four words) {
        std::memcpy(target + (row + k) * rows.target_stride + column * kWord, &words, sizeof words);
      };
      const Four low01 = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
      const Four low23 = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
      const Four high01 = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
      const Four high23 = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
      store(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
      store(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
      store(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
      store(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
    }
  }
  const auto copy_edge = [&](int64_t row, int64_t row_end, int64_t column) {
    if (row == row_end || column == columns.size) return;
    CopyElements({row_end - row, kWord, rows.target_stride},
                 {columns.size - column, columns.source_stride, kWord}, kWord,
                 source + row * kWord + column * columns.source_stride,
                 target + row * rows.target_stride + column * kWord);
  };
  copy_edge(0, whole_rows, whole_columns);
  copy_edge(whole_rows, rows.size, 0);
}

void CopyTile(Extent rows, Extent columns, int64_t size, const std::byte* source,
              std::byte* target) {
  constexpr int64_t kLongRepeat = 8;
  const bool fills_rows = columns.target_stride == size;
  if (fills_rows && columns.source_stride == size) {
    CopyRows(rows.size, columns.size * size, source, rows.source_stride, target,
             rows.target_stride);
  } else if (fills_rows && columns.source_stride == 0 && columns.size >= kLongRepeat) {
    for (int64_t row = 0; row < rows.size; ++row) {
      Repeat(source + row * rows.source_stride, size, target + row * rows.target_stride,
             columns.size);
    }
  } else if (fills_rows && rows.source_stride == size && size == sizeof(uint32_t)) {
    TransposeWords(rows, columns, source, target);
  } else {
    CopyElements(rows, columns, size, source, target);
  }
}

// Whether the box's elements are adjacent and in order.
bool IsOneRun(const Layout& from, od::Dims box) {
  int64_t dense = 1;
  for (size_t axis = box.size(); axis-- > 0; dense *= box[axis]) {
    if (box[axis] != 1 && from.strides[axis] != dense) return false;
  }
  return true;
}

// A box that is not empty, without its axes of size 1, and with those merged that both arrays cross
// evenly, so that runs along the last axis are as long as they can be.
class Box {
 public:
  Box(od::Dims dims, od::Dims source_strides, od::Dims target_strides, int64_t element_size)
      : element_size_(element_size) {
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] == 1) continue;
      Extent axis{dims[i], source_strides[i] * element_size, target_strides[i] * element_size};
      if (rank_ > 0 && axes_[rank_ - 1].source_stride == axis.source_stride * axis.size &&
          axes_[rank_ - 1].target_stride == axis.target_stride * axis.size) {
        axis.size *= axes_[--rank_].size;
      }
      axes_.at(rank_++) = axis;
    }
    if (rank_ > 0) columns_ = axes_[--rank_];
    const bool transposes = std::abs(columns_.source_stride) > element_size && TakeAdjacentRows();
    if (!transposes && rank_ > 0) rows_ = axes_[--rank_];

    const int64_t least_rows = transposes ? std::min(rows_.size, kTransposedSide) : 1;
    tile_columns_ = std::min(columns_.size, kTileElements / least_rows);
    tile_rows_ = std::min(rows_.size, kTileElements / tile_columns_);
    AddTiles(rows_, tile_rows_);
    AddTiles(columns_, tile_columns_);
  }

  int64_t tile_size() const { return tile_rows_ * tile_columns_; }
  int64_t tile_count() const {
    int64_t count = 1;
    for (int64_t axis = 0; axis < rank_; ++axis) count *= axes_[axis].size;
    return count;
  }

  void CopyTiles(int64_t begin, int64_t end, const std::byte* source, std::byte* target) const {
    od::DimVector index(rank_, 0);
    const auto move = [&](int64_t axis, int64_t steps) {
      index[axis] += steps;
      source += steps * axes_[axis].source_stride;
      target += steps * axes_[axis].target_stride;
    };
    for (int64_t axis = rank_ - 1, rest = begin; rest > 0; rest /= axes_[axis--].size)
      move(axis, rest % axes_[axis].size);
    while (true) {
      Extent rows = rows_;
      Extent columns = columns_;
      rows.size = std::min(tile_rows_, rows.size - index[rank_ - 2] * tile_rows_);
      columns.size = std::min(tile_columns_, columns.size - index[rank_ - 1] * tile_columns_);
      CopyTile(rows, columns, element_size_, source, target);
      if (++begin == end) return;
      int64_t axis = rank_ - 1;
      for (; index[axis] + 1 == axes_[axis].size; --axis) move(axis, -index[axis]);
      move(axis, 1);
    }
  }

 private:
  // A tensor has fewer axes of a size above 1, since its elements can be counted.
  static constexpr size_t kMostAxes = 66;

  bool TakeAdjacentRows() {
    Extent* end = axes_.data() + rank_;
    Extent* found = std::ranges::find(axes_.data(), end, element_size_, &Extent::source_stride);
    if (found == end) return false;
    rows_ = *found;
    std::copy(found + 1, end, found);
    --rank_;
    return true;
  }

  void AddTiles(Extent axis, int64_t side) {
    axes_.at(rank_++) = {CeilDiv(axis.size, side), axis.source_stride * side,
                         axis.target_stride * side};
  }

  int64_t element_size_;
  std::array<Extent, kMostAxes> axes_;  // of the grid of tiles; the first `rank_` are set
  int64_t rank_ = 0;
  Extent rows_{1, 0, 0};
  Extent columns_{1, 0, 0};
  int64_t tile_rows_;
  int64_t tile_columns_;
};

}  // namespace

void CopyRows(int64_t rows, int64_t width, const std::byte* source, int64_t source_pitch,
              std::byte* target, int64_t target_pitch) {
  WithWidth(width, [=](auto bytes) {
    CopyRowsOf(bytes, rows, source, source_pitch, target, target_pitch);
  });
}

void CopyBox(od::Call& call, od::Dims dims, int64_t element_size, const void* source,
             const Layout& from, void* target, const Layout& to) {
  if (od::Product(dims) == 0) return;
  const Box box(dims, from.strides, to.strides, element_size);
  call.ParallelFor(box.tile_count(), Grain(box.tile_size()), [&](int64_t begin, int64_t end) {
    box.CopyTiles(begin, end, static_cast<const std::byte*>(source) + from.first * element_size,
                  static_cast<std::byte*>(target) + to.first * element_size);
  });
}

void OutputBox(od::Call& call, od::Tensor x, const Layout& from, od::Dims box, od::Dims result) {
  const int64_t count = od::Product(box);
  const bool is_one_run = IsOneRun(from, box);
  if (is_one_run && count == x.size()) return call.Share(0, x, result);
  const od::MutableTensor output = call.Output(0, result);
  if (is_one_run && count > 0 && count <= kChunkCost) {
    std::memcpy(output.mutable_bytes(), x.bytes() + from.first * ElementSize(x),
                output.byte_size());
  } else {
    CopyBox(call, box, ElementSize(x), x.bytes(), from, output.mutable_bytes(),
            {.strides = DenseStrides(box)});
  }
}

void Permute(od::Call& call, od::Dims dims, od::Dims order, int64_t element_size,
             const void* source, void* target) {
  const od::DimVector strides = DenseStrides(dims);
  od::DimVector permuted;
  Layout from;
  for (const int64_t axis : order) {
    permuted.push_back(dims[axis]);
    from.strides.push_back(strides[axis]);
  }
  CopyBox(call, permuted, element_size, source, from, target, {.strides = DenseStrides(permuted)});
}

}  // namespace portable
