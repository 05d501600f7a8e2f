// The driver of all kernels here: it hands each the matrices of a batch, one by one.
//
// A kernel computes in double or in complex<double>, whatever its tensors hold. So each of Eigen's
// algorithms is compiled only twice, and a result is rounded only once.
#pragma once

#include <Eigen/Core>
#include <opdock/plugin/registration.hpp>

#include <functional>

namespace linalg {

using Complex = std::complex<double>;
template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
// For algorithms that combine whole rows.
template <class T>
using RowMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The sizes of the last two axes of a tensor.
struct MatrixSize {
  // `what` names the argument for the message.
  MatrixSize(od::Tensor tensor, std::string_view what);

  int64_t rows;
  int64_t columns;
};
// The side of square matrices.
int64_t SquareSide(od::Tensor tensor);
// The columns of right-hand sides that must have this many rows.
int64_t CountSides(od::Tensor sides, int64_t rows);

// Where the elements of a matrix lie in memory.
struct Layout {
  int64_t rows;
  int64_t columns;
  bool is_by_rows;
};

class Batch;

// One place in a batch: a matrix of each input, and room in each output.
class Item {
 public:
  Item(const Batch& batch, int64_t index) : batch_(batch), index_(index) {}

  int64_t index() const { return index_; }

  // `Target` is a Matrix or a RowMatrix.
  template <class Target>
  Target Read(int input) const {
    const MatrixSize size = SizeOf(input);
    Target matrix(size.rows, size.columns);
    Load(input, {size.rows, size.columns, Target::IsRowMajor}, matrix.data());
    return matrix;
  }
  // The matrix or vector must have as many elements as the output has for each item.
  template <class Source>
  void Write(int output, const Eigen::PlainObjectBase<Source>& matrix) const {
    Store(output, {matrix.rows(), matrix.cols(), Source::IsRowMajor}, matrix.data());
  }
  template <class T>
  void WriteScalar(int output, T value) const {
    Store(output, {1, 1, true}, &value);
  }

 private:
  MatrixSize SizeOf(int input) const;
  template <class T>
  void Load(int input, const Layout& layout, T* target) const;
  template <class T>
  void Store(int output, const Layout& layout, const T* source) const;

  const Batch& batch_;
  int64_t index_;
};

// What one item takes, roughly.
struct Cost {
  double steps;  // multiplications
  int copies;    // of its matrices that the algorithm holds at once
};
// The steps of a decomposition or a product.
inline double Cubic(int64_t a, int64_t b, int64_t c) {
  return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

enum class Broadcasting : uint8_t { kRefused, kAllowed };

class Batch {
 public:
  // The first `inputs` inputs of the call hold matrices.
  Batch(od::Call& call, int inputs, Broadcasting broadcasting = Broadcasting::kRefused);

  // Allocates the next output, which has these sizes for each item.
  void AddOutput(std::initializer_list<int64_t> dims);

  // Calls `body.operator()<T>(item)` for each item, on several threads. Outputs that were not added
  // become empty vectors. A cancelled run ends between items.
  template <class Body>
  void Run(Cost cost, const Body& body) const {
    if (is_complex()) return ForEach(cost, [&](Item i) { body.template operator()<Complex>(i); });
    ForEach(cost, [&](Item i) { body.template operator()<double>(i); });
  }
  // The same for a body that knows its type.
  void ForEach(Cost cost, const std::function<void(Item)>& body) const;

 private:
  friend class Item;

  bool is_complex() const;
  // Eigen takes its memory from the heap, so the memory limit must first grant as much.
  void ReserveWorkspace(int copies) const;

  od::Call& call_;
  od::DimVector dims_;
  std::vector<od::Tensor> inputs_;
  std::vector<od::DimVector> strides_;  // of each input along `dims_`, in matrices
  std::vector<od::MutableTensor> outputs_;
};

}  // namespace linalg
