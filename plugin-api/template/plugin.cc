// A plugin with one op. To speed up a standard op instead, register only a kernel for it.

#include <opdock/plugin.hpp>

namespace {

// A kernel checks its inputs, asks the host for its outputs, and fills them.
template <class T>
struct Cube {
  void operator()(od::Call& call, od::In<T> x) const {
    constexpr int64_t kGrain = 1 << 15;  // elements for one thread at a time
    const od::Out<T> y = call.Output<T>(0, x.dims(), od::Reuse(0));
    call.ParallelFor(x.size(), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = x[i] * x[i] * x[i];
    });
  }
};

void CubeShape(od::Inference& node) { node.Set(0, node.shape(0)); }

// A gradient function adds nodes to the graph. Here, dx = 3 x^2 dy.
void CubeGradient(od::Gradient& g) {
  const od::Value third = g.Add("Mul", {g.Add("Square", {g.x()}), g.dy()});
  g.Set(0, g.Add("AddN", {third, third, third}));
}

void Register(od::Plugin& plugin) {
  plugin.Op("@OP@(x: T) -> (y: T) {T: type in [float,double]}",
            {.summary = "The cube of each element.", .infer = CubeShape, .gradient = CubeGradient});
  plugin.Kernel<Cube>("@OP@", "T", od::Types<float, double>{});
}

}  // namespace

OD_PLUGIN("@NAME@", "0.1", Register)
