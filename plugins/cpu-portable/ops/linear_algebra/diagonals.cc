// Diagonals and bands of matrices.
#include "common/diagonals.h"
#include "drivers/copy.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using common::Band;

// The first versions have no `k`, and serve the main diagonal alone.
Band ReadBand(od::Call& call, int input) {
  if (input >= call.input_count()) return {};
  od::Require(call.input(input).rank() <= 1, "k must be a scalar or a vector");
  return Band::Of(call.input(input).Indices());
}

od::DimVector PackedDims(const Band& band, od::Dims matrices) {
  od::DimVector dims(matrices.first(matrices.size() - 2));
  if (band.packed_rank() == 2) dims.push_back(band.count());
  dims.push_back(band.Length(matrices[matrices.size() - 2], matrices.back()));
  return dims;
}

// An output filled with the padding value in `input`, or with zeros if there is no such input.
od::MutableTensor Padded(od::Call& call, od::Dims dims, int input) {
  if (input >= call.input_count()) return ZeroOutput(call, 0, dims);
  call.input(input).RequireRank(0, "padding_value");
  const od::MutableTensor output = call.Output(0, dims);
  FillWith(call, call.input(input).bytes(), output);
  return output;
}

class BandKernel {
 public:
  explicit BandKernel(const od::Node& node)
      : upper_is_right_(node.Has("align") && node.Str("align").starts_with("RIGHT")),
        lower_is_right_(node.Has("align") && node.Str("align").ends_with("RIGHT")) {}

 protected:
  // Copies the band from matrices to packed rows, or back if `unpacks`.
  void Move(od::Call& call, const Band& band, od::Tensor source, od::MutableTensor target,
            bool unpacks) const {
    const od::Tensor matrices = unpacks ? target : source;
    if (matrices.size() == 0) return;
    const int64_t rows = matrices.dim(matrices.rank() - 2);
    const int64_t columns = matrices.dims().back();
    const int64_t longest = band.Length(rows, columns);
    for (int64_t k = band.low; k <= band.high; ++k) {
      const int64_t length = Band{k, k}.Length(rows, columns);
      const bool is_right = (k >= 0 && upper_is_right_) || (k <= 0 && lower_is_right_);
      const Layout diagonal{k >= 0 ? k : -k * columns, {rows * columns, columns + 1}};
      const Layout packed{(band.high - k) * longest + (is_right ? longest - length : 0),
                          {band.count() * longest, 1}};
      CopyBox(call, Sizes(matrices.size() / (rows * columns), length), ElementSize(source),
              source.bytes(), unpacks ? packed : diagonal, target.mutable_bytes(),
              unpacks ? diagonal : packed);
    }
  }

 private:
  bool upper_is_right_;
  bool lower_is_right_;
};

struct MatrixDiag : BandKernel {
  using BandKernel::BandKernel;
  void operator()(od::Call& call, od::Tensor diagonal) const {
    const Band band = ReadBand(call, 1);
    RequireMinRank(diagonal, band.packed_rank(), "diagonal");
    const bool has_sizes = call.input_count() > 1;
    const od::DimVector dims = JoinDims(
        diagonal.dims().first(diagonal.rank() - band.packed_rank()),
        band.Matrix(diagonal.dims().back(), has_sizes ? OneIndex(call.input(2), "num_rows") : -1,
                    has_sizes ? OneIndex(call.input(3), "num_cols") : -1));
    RequireDims(diagonal, PackedDims(band, dims), "diagonal");
    Move(call, band, diagonal, Padded(call, dims, 4), true);
  }
};

struct MatrixDiagPart : BandKernel {
  using BandKernel::BandKernel;
  void operator()(od::Call& call, od::Tensor input) const {
    RequireMinRank(input, 2, "input");
    const Band band = ReadBand(call, 1);
    Move(call, band, input, Padded(call, PackedDims(band, input.dims()), 2), false);
  }
};

struct MatrixSetDiag : BandKernel {
  using BandKernel::BandKernel;
  void operator()(od::Call& call, od::Tensor input, od::Tensor diagonal) const {
    RequireMinRank(input, 2, "input");
    const Band band = ReadBand(call, 2);
    RequireDims(diagonal, PackedDims(band, input.dims()), "diagonal");
    Move(call, band, diagonal, EditInput(call), true);
  }
};

void MatrixBandPart(od::Call& call, od::Tensor input, od::Tensor num_lower, od::Tensor num_upper) {
  RequireMinRank(input, 2, "input");
  const int64_t rows = input.dim(input.rank() - 2);
  const int64_t columns = input.dims().back();
  const int64_t lower = OneIndex(num_lower, "num_lower");
  const int64_t upper = OneIndex(num_upper, "num_upper");
  od::Require(lower <= rows && upper <= columns, "num_lower ", lower, " and num_upper ", upper,
              " do not fit shape ", input.dims());
  const od::MutableTensor band = EditInput(call);
  if (band.size() == 0) return;
  const int64_t size = ElementSize(band);
  for (int64_t line = 0; line < band.size() / columns; ++line) {
    const int64_t row = line % rows;
    const int64_t begin = lower < 0 ? 0 : std::clamp<int64_t>(row - lower, 0, columns);
    const int64_t end = upper < 0 ? columns : std::min(row + upper + 1, columns);
    std::byte* elements = band.mutable_bytes() + line * columns * size;
    std::memset(elements, 0, begin * size);
    std::memset(elements + end * size, 0, (columns - end) * size);
  }
}

void Diag(od::Call& call, od::Tensor diagonal) {
  RequireMinRank(diagonal, 1, "diagonal");
  const od::MutableTensor output = ZeroOutput(call, 0, JoinDims(diagonal.dims(), diagonal.dims()));
  CopyBox(call, Sizes(diagonal.size()), ElementSize(output), diagonal.bytes(), {0, {1}},
          output.mutable_bytes(), {0, {diagonal.size() + 1}});
}

void DiagPart(od::Call& call, od::Tensor input) {
  const od::Dims half = input.dims().first(input.rank() / 2);
  od::Require(!half.empty() && od::SameDims(half, input.dims().subspan(half.size())),
              "the two halves of shape ", input.dims(), " must be equal");
  const od::MutableTensor output = call.Output(0, half);
  CopyBox(call, Sizes(output.size()), ElementSize(output), input.bytes(), {0, {output.size() + 1}},
          output.mutable_bytes(), {0, {1}});
}

}  // namespace

void RegisterLinearAlgebraDiagonals(od::Plugin& plugin) {
  for (const char* version : {"", "V2", "V3"}) {
    plugin.Kernel<MatrixDiag>(od::Text("MatrixDiag", version).c_str());
    plugin.Kernel<MatrixDiagPart>(od::Text("MatrixDiagPart", version).c_str());
    plugin.Kernel<MatrixSetDiag>(od::Text("MatrixSetDiag", version).c_str());
  }
  plugin.Kernel<MatrixBandPart>("MatrixBandPart");
  plugin.Kernel<Diag>("Diag");
  plugin.Kernel<DiagPart>("DiagPart");
}

}  // namespace portable
