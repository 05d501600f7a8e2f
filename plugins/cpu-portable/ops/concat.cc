// Joining tensors along an axis, and cutting them apart.
#include "drivers/copy.h"

namespace portable {
namespace {

// A matrix of `width` bytes a row, which are the bytes from `start` on of each row of a whole.
struct Piece {
  std::byte* elements;  // null to leave it out
  int64_t start;
  int64_t width;
};

enum class Direction : uint8_t { kJoin, kCut };

// The pieces lie side by side, and make up a whole that is not empty. Tasks are runs of its bytes,
// so that each of its cache lines is fetched once.
void CopyPieces(od::Call& call, Direction direction, std::span<const Piece> pieces,
                od::Tensor whole) {
  constexpr int64_t kBlockBytes = 16 << 10;
  const int64_t pitch = pieces.back().start + pieces.back().width;
  const auto size = static_cast<int64_t>(whole.byte_size());
  const auto copy = [&](const Piece& piece, int64_t row, int64_t rows, int64_t from, int64_t to) {
    if (piece.elements == nullptr) return;
    std::byte* in_whole = static_cast<std::byte*>(whole.raw()->data) + row * pitch + from;
    std::byte* in_piece = piece.elements + row * piece.width + (from - piece.start);
    if (direction == Direction::kJoin) {
      CopyRows(rows, to - from, in_piece, piece.width, in_whole, pitch);
    } else {
      CopyRows(rows, to - from, in_whole, pitch, in_piece, piece.width);
    }
  };
  if (pitch <= kBlockBytes) {
    const int64_t block = kBlockBytes / pitch;
    return call.ParallelFor(size / pitch, kChunkBytes / pitch, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block) {
        for (const Piece& piece : pieces)
          copy(piece, row, std::min(block, end - row), piece.start, piece.start + piece.width);
      }
    });
  }
  call.ParallelFor(size, kChunkBytes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / pitch; row * pitch < end; ++row) {
      const int64_t from = std::max<int64_t>(begin - row * pitch, 0);
      const int64_t to = std::min(end - row * pitch, pitch);
      auto piece = std::ranges::upper_bound(pieces, from, {}, &Piece::start) - 1;
      for (; piece != pieces.end() && piece->start < to; ++piece) {
        copy(*piece, row, 1, std::max(from, piece->start),
             std::min(to, piece->start + piece->width));
      }
    }
  });
}

void Join(od::Call& call, const common::Joint& joint) {
  const auto& [first, count, axis, dims] = joint;
  if (count == 1) return call.Share(0, call.input(first), dims);
  const od::MutableTensor output = call.Output(0, dims);
  if (output.size() == 0) return;
  const int64_t rows = od::Product(output.dims().first(axis));
  const std::span<Piece> pieces = call.Scratch<Piece>(count);
  for (int64_t i = 0, start = 0; i < count; start += pieces[i++].width) {
    const od::Tensor input = call.input(first + static_cast<int>(i));
    pieces[i] = {static_cast<std::byte*>(input.raw()->data), start,
                 static_cast<int64_t>(input.byte_size()) / rows};
  }
  CopyPieces(call, Direction::kJoin, pieces, output);
}

void Concat(od::Call& call) { Join(call, common::JointOfConcat(call, true)); }
void ConcatV2(od::Call& call) { Join(call, common::JointOfConcat(call, false)); }

void ConcatOffset(od::Call& call, od::Tensor concat_dim, od::Tensor first) {
  od::DimVector wanted = IndexVector(first, "each shape");
  const int axis = Axis(OneIndex(concat_dim, "concat_dim"), first.size(), "concat_dim");
  od::DimVector offset(wanted.size(), 0);
  for (int i = 1; i < call.input_count(); ++i) {
    const od::DimVector shape = IndexVector(call.input(i), "each shape", first.size());
    wanted[axis] = shape[axis];
    od::Require(od::SameDims(shape, wanted), "shape ", i - 1, " is ", shape, ", but must be ",
                wanted);
    OutputVector(call, i - 1, offset);
    offset[axis] = CheckedAdd(offset[axis], shape[axis]);
  }
}

class Pack {
 public:
  explicit Pack(const od::Node& node) : axis_(node.Int("axis")) {}

  void operator()(od::Call& call) const { Join(call, common::JointOfPack(call, axis_)); }

 private:
  int64_t axis_;
};

class ParallelConcat {
 public:
  explicit ParallelConcat(const od::Node& node) : shape_(node.ShapeAttr("shape")) {}

  void operator()(od::Call& call) const {
    const od::DimVector row = JoinDims(od::DimVector{1}, od::Dims(shape_.dims()).subspan(1));
    for (int i = 0; i < call.input_count(); ++i) RequireDims(call.input(i), row, "each value");
    Join(call, {0, call.input_count(), 0, od::Dims(shape_.dims())});
  }

 private:
  od::Shape shape_;  // the shape function has checked it
};

void OutputParts(od::Call& call, common::Cut cut) {
  const od::Tensor value = cut.whole();
  if (call.output_count() == 1) return call.Share(0, value, cut.DimsOf(0));
  const int64_t rows = std::max<int64_t>(od::Product(value.dims().first(cut.axis())), 1);
  const std::span<Piece> pieces = call.Scratch<Piece>(call.output_count());
  int64_t start = 0;
  for (int i = 0; i < call.output_count(); start += pieces[i++].width) {
    const od::Dims dims = cut.DimsOf(i);
    pieces[i] = {call.IsRead(i) ? call.Output(i, dims).mutable_bytes() : nullptr, start,
                 od::Product(dims) / rows * ElementSize(value)};
  }
  if (value.size() > 0) CopyPieces(call, Direction::kCut, pieces, value);
}

void Split(od::Call& call) { OutputParts(call, common::Cut::OfSplit(call)); }
void SplitV(od::Call& call) { OutputParts(call, common::Cut::OfSplitV(call)); }

class Unpack {
 public:
  explicit Unpack(const od::Node& node) : axis_(node.Int("axis")) {}

  void operator()(od::Call& call) const { OutputParts(call, common::Cut::OfUnpack(call, axis_)); }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterConcat(od::Plugin& plugin) {
  plugin.Kernel<Concat>("Concat");
  plugin.Kernel<ConcatV2>("ConcatV2");
  plugin.Kernel<ConcatOffset>("ConcatOffset");
  plugin.Kernel<Pack>("Pack");
  plugin.Kernel<Split>("Split");
  plugin.Kernel<SplitV>("SplitV");
  plugin.Kernel<Unpack>("Unpack");
  plugin.Kernel<ParallelConcat>("ParallelConcat");
}

}  // namespace portable
