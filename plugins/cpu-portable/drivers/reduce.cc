// One driver sees every input as [outer, rows, inner] and folds the rows away. A rule supplies two
// typed loops.
#include "drivers/reduce.h"

#include <cmath>

#include "drivers/copy.h"

namespace portable {
namespace {

template <class T>
using Total = std::conditional_t<
    kIsComplex<T>, std::complex<double>,
    std::conditional_t<!std::is_integral_v<T>, double,
                       std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>>;

// A rule folds elements into a State. Rules that differ only in Finish name the same Fold.
template <class T>
struct Sum {
  using Fold = Sum;
  using State = Total<T>;
  static State Start() { return 0; }
  static State Load(od::Wide<T> x) { return x; }
  static State Join(State a, State b) { return a + b; }
  static State Finish(State total, int64_t /*count*/) { return total; }
};

template <class T>
struct Mean : Sum<T> {
  static Total<T> Finish(Total<T> total, int64_t count) {
    return std::is_integral_v<T> && count == 0 ? total : total / static_cast<Total<T>>(count);
  }
};

template <class T>
struct HalfSumOfSquares : Sum<T> {
  using Fold = HalfSumOfSquares;
  static double Load(double x) { return x * x; }
  static double Finish(double total, int64_t /*count*/) { return total / 2; }
};

template <class T>
struct Norm : Sum<double> {
  using Fold = Norm;
  static double Load(od::Wide<T> x) {
    if constexpr (kIsComplex<T>) {
      return std::norm(std::complex<double>(x));
    } else {
      return static_cast<double>(x) * static_cast<double>(x);
    }
  }
  static Total<T> Finish(double total, int64_t /*count*/) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<Total<T>>(std::min(std::sqrt(total), 0x1p63 - 1024));
    } else {
      return std::sqrt(total);
    }
  }
};

template <class T>
struct Product : Sum<T> {
  using Fold = Product;
  static Total<T> Start() { return 1; }
  static Total<T> Join(Total<T> a, Total<T> b) { return a * b; }
};

// NaN wins. Over bools, the greatest is Any and the least is All.
template <class T, bool kGreatest>
struct Extreme {
  using Fold = Extreme;
  using State = od::Wide<T>;
  static State Start() {
    using Limits = std::numeric_limits<State>;
    if constexpr (Limits::has_infinity) return kGreatest ? -Limits::infinity() : Limits::infinity();
    return kGreatest ? Limits::lowest() : Limits::max();
  }
  static State Load(State x) { return x; }
  static State Join(State a, State b) {
    return (kGreatest ? a < b : b < a) || std::isnan(b) ? b : a;
  }
  static State Finish(State extreme, int64_t /*count*/) { return extreme; }
};
template <class T>
using Max = Extreme<T, true>;
template <class T>
using Min = Extreme<T, false>;

// A single column is folded as several, which the processor can work on at once.
template <class Rule, class T>
typename Rule::State FoldColumn(const T* x, int64_t rows) {
  constexpr int64_t kLanes = 16;
  constexpr int64_t kQuarter = kLanes / 4;
  int64_t row = 0;
  auto state = Rule::Start();
  if (rows >= 2 * kLanes) {
    std::array<typename Rule::State, kLanes> lanes;
    lanes.fill(state);
    for (; row + kLanes <= rows; row += kLanes) {
#pragma GCC unroll 4
      for (int64_t first = 0; first < kLanes; first += kQuarter) {
#pragma omp simd
        for (int64_t i = first; i < first + kQuarter; ++i)
          lanes[i] = Rule::Join(lanes[i], Rule::Load(x[row + i]));
      }
    }
    for (int64_t i = 0; i < kQuarter; ++i) {
      const auto low = Rule::Join(lanes[i], lanes[i + kQuarter]);
      const auto high = Rule::Join(lanes[i + 2 * kQuarter], lanes[i + 3 * kQuarter]);
      state = Rule::Join(state, Rule::Join(low, high));
    }
  }
  for (; row < rows; ++row) state = Rule::Join(state, Rule::Load(x[row]));
  return state;
}

// Folds `rows` rows, `stride` elements apart, into `width` states.
template <class Rule, class T>
void FoldRows(const void* input, int64_t rows, int64_t stride, int64_t width, void* output) {
  using State = typename Rule::State;
  const auto* x = static_cast<const T*>(input);
  auto* states = static_cast<State*>(output);
  if (stride == 1) {
    *states = FoldColumn<Rule>(x, rows);
    return;
  }
  std::fill_n(states, width, Rule::Start());
  for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      states[i] = Rule::Join(states[i], Rule::Load(x[row * stride + i]));
    }
  }
}

// The states that the parts of a reduction left, as [parts, outputs].
struct Partials {
  const void* states;
  int64_t parts;
  int64_t outputs;
  int64_t folded;  // elements behind each output
};

template <class Rule, class T>
void FinishRange(const Partials& partials, int64_t begin, int64_t end, void* output) {
  const auto* states = static_cast<const typename Rule::State*>(partials.states);
  for (int64_t i = begin; i < end; ++i) {
    auto state = states[i];
    for (int64_t part = 1; part < partials.parts; ++part) {
      state = Rule::Join(state, states[part * partials.outputs + i]);
    }
    static_cast<T*>(output)[i] = static_cast<T>(Rule::Finish(state, partials.folded));
  }
}

struct Reducer {
  void (*fold)(const void* input, int64_t rows, int64_t stride, int64_t width, void* output);
  void (*finish)(const Partials& partials, int64_t begin, int64_t end, void* output);
  int64_t state_size;
};
using Reducers = std::array<Reducer, od::kDTypeFacts.size()>;

template <template <class> class Rule, class... Ts>
constexpr Reducers MakeReducers(od::Types<Ts...> /*types*/) {
  Reducers reducers{};
  ((reducers[od::kDType<Ts>] = {&FoldRows<typename Rule<Ts>::Fold, Ts>, &FinishRange<Rule<Ts>, Ts>,
                                sizeof(typename Rule<Ts>::State)}),
   ...);
  return reducers;
}

// In the order of ReduceRule.
constexpr std::array kReducers = {
    MakeReducers<Sum>(kNumbers),       MakeReducers<Mean>(kNumbers),
    MakeReducers<Product>(kNumbers),   MakeReducers<Max>(kReals + kBool),
    MakeReducers<Min>(kReals + kBool), MakeReducers<HalfSumOfSquares>(od::kFloats),
    MakeReducers<Norm>(kNumbers),
};

// Reduces [outer, rows, inner] to [outer, inner].
void ReduceRows(od::Call& call, const Reducer& reducer, const std::byte* x, int64_t outer,
                int64_t rows, int64_t inner, od::MutableTensor output) {
  constexpr int64_t kMaxWidth = 1024;  // keeps a task's states in the nearest cache
  constexpr int64_t kEnoughTasks = 64;
  const int64_t width = std::min(inner, kMaxWidth);
  const int64_t blocks = CeilDiv(inner, width);
  // With few outputs, the rows are shared out too. How depends on the shape alone.
  const int64_t parts =
      std::clamp<int64_t>(rows * width / kChunkCost, 1, CeilDiv(kEnoughTasks, outer * blocks));
  const int64_t part_rows = CeilDiv(rows, parts);
  const int64_t size = ElementSize(output);
  std::byte* states = call.Scratch<std::byte>(parts * output.size() * reducer.state_size).data();
  call.ParallelFor(
      outer * parts * blocks, Grain(part_rows * width), [&](int64_t begin, int64_t end) {
        int64_t block = begin % blocks;
        int64_t part = begin / blocks % parts;
        int64_t slab = begin / blocks / parts;
        for (int64_t task = begin; task < end; ++task) {
          const int64_t row = std::min(rows, part * part_rows);
          const int64_t column = block * width;
          reducer.fold(x + ((slab * rows + row) * inner + column) * size,
                       std::min(part_rows, rows - row), inner, std::min(width, inner - column),
                       states + ((part * outer + slab) * inner + column) * reducer.state_size);
          if (++block < blocks) continue;
          block = 0;
          if (++part < parts) continue;
          part = 0;
          ++slab;
        }
      });
  call.ParallelFor(output.size(), Grain(parts), [&](int64_t begin, int64_t end) {
    reducer.finish({states, parts, output.size(), rows}, begin, end, output.mutable_bytes());
  });
}

}  // namespace

void Reduce(od::Call& call, ReduceRule rule, od::Tensor x, od::Dims dims, od::Dims reduced,
            od::Dims result) {
  const od::MutableTensor output = call.Output(0, result);
  if (output.size() == 0) return;
  const Reducer& reducer = kReducers[static_cast<size_t>(rule)][x.dtype()];
  // If the reduced axes are adjacent, the input is [outer, rows, inner] as it lies. Otherwise a
  // copy
  // moves them to the back.
  int64_t outer = 1;
  int64_t rows = 1;
  int64_t inner = 1;
  bool adjacent = true;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (reduced[axis] != 0) {
      adjacent = adjacent && (inner == 1 || dims[axis] == 1);
      rows *= dims[axis];
    } else {
      (rows == 1 ? outer : inner) *= dims[axis];
    }
  }
  if (adjacent) return ReduceRows(call, reducer, x.bytes(), outer, rows, inner, output);
  od::DimVector order;
  for (const int64_t wanted : {0, 1}) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (reduced[axis] == wanted) order.push_back(axis);
    }
  }
  std::byte* gathered = call.Scratch<std::byte>(x.byte_size()).data();
  Permute(call, dims, order, ElementSize(x), x.bytes(), gathered);
  ReduceRows(call, reducer, gathered, output.size(), rows, 1, output);
}

}  // namespace portable
