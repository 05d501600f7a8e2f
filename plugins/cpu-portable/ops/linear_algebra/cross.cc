// The cross product of vectors in space.
#include "drivers/basics.h"

namespace portable {
namespace {

template <class T>
void CrossOne(const T* a, const T* b, T* product) {
  // Integers wrap around, which only unsigned ones may.
  using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, od::Wide<T>>;
  const auto minor = [&](int i, int j) {
    return static_cast<T>(static_cast<Number>(a[i]) * static_cast<Number>(b[j]) -
                          static_cast<Number>(a[j]) * static_cast<Number>(b[i]));
  };
  product[0] = minor(1, 2);
  product[1] = minor(2, 0);
  product[2] = minor(0, 1);
}

void Cross(od::Call& call, od::Tensor a, od::Tensor b) {
  RequireDims(b, a.dims(), "b");
  od::Require(a.rank() > 0 && a.dims().back() == 3,
              "the vectors must have 3 elements, but have shape ", a.dims());
  const od::MutableTensor product = call.Output(0, a.dims());
  call.ParallelFor(a.size() / 3, Grain(kFunctionCost), [&](int64_t begin, int64_t end) {
    Dispatch(a.dtype(), kReals, [&]<class T>() {
      for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
        CrossOne(Elements<T>(a) + i, Elements<T>(b) + i, MutableElements<T>(product) + i);
      }
    });
  });
}

}  // namespace

void RegisterLinearAlgebraCross(od::Plugin& plugin) { plugin.Kernel<Cross>("Cross"); }

}  // namespace portable
