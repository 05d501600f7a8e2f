#include "drivers/copy.h"

namespace gpu {
namespace {

struct CopyAxis {
  int64_t size;
  int64_t source, target;  // strides in bytes
};

// Without those of size 1, with neighbours merged, and with the target's densest first.
std::vector<CopyAxis> AxesOf(od::Dims dims, int64_t element, const View& source,
                             const View& target) {
  std::vector<CopyAxis> all;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1)
      all.push_back({dims[axis], source.strides[axis] * element, target.strides[axis] * element});
  }
  std::ranges::sort(all, {}, [](const CopyAxis& axis) { return std::abs(axis.target); });
  std::vector<CopyAxis> merged;
  for (const CopyAxis& axis : all) {
    CopyAxis* inner = merged.empty() ? nullptr : &merged.back();
    if (inner != nullptr && axis.source == inner->source * inner->size &&
        axis.target == inner->target * inner->size) {
      inner->size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

// If the first axis is dense on both sides, this makes it one of wider units. Returns their size.
int64_t Widen(std::span<CopyAxis> axes, int64_t element, uint64_t address_bits) {
  if (axes.empty() || axes[0].source != element || axes[0].target != element) return element;
  uint64_t bits = address_bits | static_cast<uint64_t>(axes[0].size * element);
  for (const CopyAxis& axis : axes.subspan(1))
    bits |= static_cast<uint64_t>(axis.source) | static_cast<uint64_t>(axis.target);
  const auto unit = static_cast<int64_t>(WidestUnit(bits));
  axes[0] = {axes[0].size * element / unit, unit, unit};
  return unit;
}

void CopyUnits(const od::Call& call, int64_t unit, std::span<const CopyAxis> axes,
               const std::byte* source, std::byte* target) {
  if (axes.size() > kMaxWalkRank) {
    const CopyAxis& outer = axes.back();
    for (int64_t i = 0; i < outer.size; ++i) {
      CopyUnits(call, unit, axes.first(axes.size() - 1), source + i * outer.source,
                target + i * outer.target);
    }
    return;
  }

  // Tiles repay their barriers if they are at least half full each way.
  constexpr int kTile = TransposeArgs::kTile;
  const auto dense = std::ranges::find(axes, unit, &CopyAxis::source);
  const bool transposes = dense != axes.end() && dense != axes.begin() && axes[0].target == unit &&
                          std::min(axes[0].size, dense->size) >= kTile / 2;
  Walk<2> walk;
  int64_t count = 1;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (transposes && (axis == axes.begin() || axis == dense)) continue;
    AddAxis(walk, axis->size, {axis->source, axis->target});
    count *= axis->size;
  }
  if (!transposes)
    return Launch(call, CopyKernel(unit), BlocksFor(count), CopyArgs{source, target, walk, count});

  const int64_t across = CeilDiv(dense->size, kTile);
  const int64_t down = CeilDiv(axes[0].size, kTile);
  const TransposeArgs args{.source = source,
                           .target = target,
                           .matrices = walk,
                           .rows = axes[0].size,
                           .cols = dense->size,
                           .source_stride = axes[0].source,
                           .target_stride = dense->target,
                           .tiles_across = across,
                           .tiles_down = down,
                           .tiles = count * across * down};
  Launch(call, TransposeKernel(unit), BlocksFor(args.tiles, 1), args);
}

}  // namespace

void CopyStrided(const od::Call& call, od_dtype dtype, od::Dims dims, const View& source,
                 const View& target) {
  if (std::ranges::count(dims, 0) > 0) return;
  const auto element = static_cast<int64_t>(od::SizeOf(dtype));
  std::vector<CopyAxis> axes = AxesOf(dims, element, source, target);
  const int64_t unit = Widen(axes, element, BitsOf(source.first) | BitsOf(target.first));
  CopyUnits(call, unit, axes, source.first, target.first);
}

void OutputExcerpt(const od::Call& call, od::Tensor x, const common::Excerpt& excerpt) {
  const auto& [from, box, result] = excerpt;
  if (std::ranges::count(result, 0) > 0) {
    call.Output(0, result);
    return;
  }
  int64_t passed = 1;
  bool is_whole = from.first == 0;
  for (size_t axis = box.size(); is_whole && axis-- > 0;) {
    is_whole = box[axis] == 1 || from.strides[axis] == passed;
    if (is_whole) passed *= box[axis];
  }
  if (is_whole && passed == x.size()) return call.Share(0, x, result);
  const od::Tensor output = call.Output(0, result);
  CopyStrided(call, x.dtype(), box, ViewOf(x, from), {Address(output), DenseStrides(box)});
}

void CopyPieces(const od::Call& call, Direction direction, std::span<const Piece> pieces,
                od::Tensor whole, int64_t rows) {
  if (whole.size() == 0) return;
  const auto row_bytes = [&](int64_t size) { return size / rows * od::SizeOf(whole.dtype()); };
  uint64_t bits = BitsOf(Address(whole));
  for (const Piece& piece : pieces) bits |= BitsOf(piece.data) | row_bytes(piece.size);
  const size_t unit = WidestUnit(bits);

  int64_t start = 0;
  while (!pieces.empty()) {
    PiecesArgs args{.direction = direction,
                    .whole = Address(whole),
                    .rows = rows,
                    .pitch = static_cast<int64_t>(row_bytes(whole.size()) / unit)};
    const size_t count = std::min(pieces.size(), args.pieces.size());
    int64_t widest = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto width = static_cast<int64_t>(row_bytes(pieces[i].size) / unit);
      args.pieces[i] = {pieces[i].data, start, width};
      start += width;
      widest = std::max(widest, width);
    }
    Launch(call, PiecesKernel(unit), BlocksFor(rows * widest), args, static_cast<int64_t>(count));
    pieces = pieces.subspan(count);
  }
}

}  // namespace gpu
