#include "batch.h"

#include <opdock/plugin/broadcast.hpp>

#include <cassert>

#include "common/arguments.h"

namespace linalg {
namespace {

od::Dims BatchDims(od::Tensor matrices) { return matrices.dims().first(matrices.rank() - 2); }

// The strides under which a batch of shape `own` repeats itself to fill `all`.
od::DimVector StridesAlong(od::Dims all, od::Dims own) {
  od::DimVector strides(all.size(), 0);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] > 1) strides[all.size() - own.size() + axis] = od::Product(own.subspan(axis + 1));
  }
  return strides;
}

// Calls `body` with a pointer to the tensor's elements.
template <class Body>
void WithElements(od::Tensor tensor, const Body& body) {
  void* data = tensor.raw()->data;
  switch (tensor.dtype()) {
    case OD_FLOAT16: return body(static_cast<od::Half*>(data));
    case OD_BFLOAT16: return body(static_cast<od::BFloat16*>(data));
    case OD_FLOAT32: return body(static_cast<float*>(data));
    case OD_FLOAT64: return body(static_cast<double*>(data));
    case OD_COMPLEX64: return body(static_cast<std::complex<float>*>(data));
    case OD_COMPLEX128: return body(static_cast<Complex*>(data));
    case OD_INT32: return body(static_cast<int32_t*>(data));
    case OD_INT64: return body(static_cast<int64_t*>(data));
    default: od::Fail(OD_INTERNAL, "no matrix holds ", od::NameOf(tensor.dtype()));
  }
}

template <class T>
constexpr bool kIsComplex = std::is_same_v<T, Complex> || std::is_same_v<T, std::complex<float>>;

template <class To, class From>
To Convert(From value) {
  if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return static_cast<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls `move(place in the tensor's matrix, place in the layout)` for each element. Going from rows
// to columns, it takes a strip of rows at a time, so that it fills whole cache lines.
template <class Move>
void ForEachElement(const Layout& layout, const Move& move) {
  const auto [rows, columns, is_by_rows] = layout;
  if (is_by_rows) {
    for (int64_t i = 0; i < rows * columns; ++i) move(i, i);
    return;
  }
  constexpr int64_t kStrip = 8;
  for (int64_t first = 0; first < rows && columns > 0; first += kStrip) {
    const int64_t end = std::min(first + kStrip, rows);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = first; i < end; ++i) move(i * columns + j, j * rows + i);
    }
  }
}

}  // namespace

MatrixSize::MatrixSize(od::Tensor tensor, std::string_view what) {
  common::RequireMinRank(tensor, 2, what);
  rows = tensor.dim(tensor.rank() - 2);
  columns = tensor.dim(tensor.rank() - 1);
}

int64_t SquareSide(od::Tensor tensor) {
  const MatrixSize size(tensor, "the matrices");
  od::Require(size.rows == size.columns, "the matrices must be square, but have shape ",
              tensor.dims());
  return size.rows;
}

int64_t CountSides(od::Tensor sides, int64_t rows) {
  const MatrixSize size(sides, "the right-hand sides");
  od::Require(size.rows == rows, "the right-hand sides must have ", rows, " rows, but have shape ",
              sides.dims());
  return size.columns;
}

MatrixSize Item::SizeOf(int input) const { return {batch_.inputs_[input], "the matrices"}; }

template <class T>
void Item::Load(int input, const Layout& layout, T* target) const {
  int64_t matrix = 0;
  int64_t rest = index_;
  for (size_t axis = batch_.dims_.size(); axis-- > 0;) {
    matrix += rest % batch_.dims_[axis] * batch_.strides_[input][axis];
    rest /= batch_.dims_[axis];
  }
  WithElements(batch_.inputs_[input], [&](const auto* elements) {
    const auto* source = elements + matrix * layout.rows * layout.columns;
    ForEachElement(layout,
                   [&](int64_t from, int64_t to) { target[to] = Convert<T>(source[from]); });
  });
}
template void Item::Load(int, const Layout&, double*) const;
template void Item::Load(int, const Layout&, Complex*) const;

template <class T>
void Item::Store(int output, const Layout& layout, const T* source) const {
  const od::MutableTensor tensor = batch_.outputs_[output];
  assert(tensor.size() == od::Product(batch_.dims_) * layout.rows * layout.columns);
  WithElements(tensor, [&]<class Element>(Element* elements) {
    Element* target = elements + index_ * layout.rows * layout.columns;
    ForEachElement(layout,
                   [&](int64_t to, int64_t from) { target[to] = Convert<Element>(source[from]); });
  });
}
template void Item::Store(int, const Layout&, const double*) const;
template void Item::Store(int, const Layout&, const Complex*) const;

Batch::Batch(od::Call& call, int inputs, Broadcasting broadcasting) : call_(call) {
  for (int i = 0; i < inputs; ++i) {
    const od::Tensor input = call.input(i);
    common::RequireMinRank(input, 2, "the matrices");
    if (i > 0 && broadcasting == Broadcasting::kRefused) {
      od::Require(od::SameDims(BatchDims(input), dims_), "the batches of matrices of shapes ",
                  call.input(0).dims(), " and ", input.dims(), " differ");
    }
    dims_ = od::BroadcastDims(dims_, BatchDims(input));
    inputs_.push_back(input);
  }
  for (const od::Tensor input : inputs_) strides_.push_back(StridesAlong(dims_, BatchDims(input)));
}

void Batch::AddOutput(std::initializer_list<int64_t> dims) {
  const int index = static_cast<int>(outputs_.size());
  od::DimVector all = dims_;
  all.append({dims.begin(), dims.size()});
  outputs_.push_back(call_.Output(index, all));
}

bool Batch::is_complex() const {
  return inputs_[0].dtype() == OD_COMPLEX64 || inputs_[0].dtype() == OD_COMPLEX128;
}

void Batch::ReserveWorkspace(int copies) const {
  const int64_t count = od::Product(dims_);
  int64_t elements = 0;
  for (const od::Tensor input : inputs_) elements += od::Product(input.dims().last(2));
  for (const od::Tensor output : outputs_) elements += output.size() / count;
  const int64_t workers = std::min<int64_t>(count, call_.threads());
  call_.Scratch<double>(
      common::CheckedMultiply(elements, workers * copies * (is_complex() ? 2 : 1)));
}

void Batch::ForEach(Cost cost, const std::function<void(Item)>& body) const {
  for (int i = static_cast<int>(outputs_.size()); i < call_.output_count(); ++i) {
    call_.Output(i, od::DimVector{0});
  }
  if (std::ranges::all_of(outputs_, [](od::Tensor output) { return output.size() == 0; })) return;
  ReserveWorkspace(cost.copies);

  constexpr double kSetUpSteps = 200;
  constexpr double kStepsPerChunk = 1 << 16;  // about what repays waking a thread
  constexpr double kStepsPerCheck = 1 << 24;  // for each thread, between checks for cancelling
  const auto items_in = [&](double steps) {
    return std::max<int64_t>(1, static_cast<int64_t>(steps / (cost.steps + kSetUpSteps)));
  };
  const int64_t count = od::Product(dims_);
  const int64_t stretch = items_in(kStepsPerCheck) * call_.threads();
  for (int64_t first = 0; first < count; first += stretch) {
    call_.CheckCancelled();
    call_.ParallelFor(std::min(stretch, count - first), items_in(kStepsPerChunk),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t i = begin; i < end; ++i) body(Item(*this, first + i));
                      });
  }
}

}  // namespace linalg
