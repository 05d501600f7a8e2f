// A plugin that uses the parts of the ABI that the bundled ones use little or not at all.

#include <opdock/plugin.hpp>

namespace {

// Replaces Neg, but only for tensors that are known to be vectors.
struct VectorNeg {
  explicit VectorNeg(const od::Node& node) {
    if (node.input(0).shape().rank() != 1) od::Decline("it takes only vectors");
  }
  void operator()(od::Call& call, od::In<float> x) const {
    od::Host().begin_span(call.raw(), "negating");
    const od::Out<float> y = call.Output<float>(0, x.dims());
    for (int64_t i = 0; i < x.size(); ++i) y[i] = -x[i];
    od::Host().end_span(call.raw());
  }
};

struct MultiplyAdd {
  MultiplyAdd(const od::Node& /*last*/, int /*data*/) {}
  void operator()(od::Call& call, od::In<float> a, od::In<float> b, od::In<float> c) const {
    const od::Out<float> y = call.Output<float>(0, a.dims());
    for (int64_t i = 0; i < a.size(); ++i) y[i] = a[i] * b[i] + c[i];
  }
};

// Asks for every AddV2(Mul(a, b), c), and leaves it to the host to refuse those that cannot be one.
void ClaimMultiplyAdds(od::Subgraph& graph) {
  for (int add = 0; add < graph.size(); ++add) {
    if (graph.node(add).op() != "AddV2") continue;
    const int mul = graph.source(add, 0).node;
    if (mul < 0 || graph.node(mul).op() != "Mul" || graph.source(add, 1).node == mul) continue;
    graph.Claim<MultiplyAdd>("MultiplyAdd",
                             {{mul, add}, {{mul, 0}, {mul, 1}, {add, 1}}, {{add, 0}}}, 0);
  }
}

void NewList(od::Call& call) {
  call.OutputHandle(0, call.Open("list", "", "", OD_LIFETIME_HANDLES));
}

void Push(od::Call& call, od::Tensor /*list*/, od::Tensor item) {
  od_record* raw = nullptr;
  od::Check(od::Host().edit_variant(call.raw(), 0, &raw));
  const od::Record list(call.raw(), raw);
  list.Store(list.size(), item);
  call.OutputHandle(0, list);
}

void Length(od::Call& call, od::Tensor list) {
  const od::Record record(call.raw(), *reinterpret_cast<od_record* const*>(list.bytes()));
  call.Output<int64_t>(0, {})[0] = record.size();
}

// For each item, the start of the chunk that it came in.
void Chunks(od::Call& call, od::In<int64_t> count, od::In<int64_t> grain) {
  const od::Out<int64_t> starts = call.Output<int64_t>(0, od::DimVector{count[0]});
  std::fill(starts.begin(), starts.end(), 0);
  const int threads = call.threads();
  call.ParallelFor(count[0], grain[0], [&](int64_t begin, int64_t end, int worker) {
    od::Require(worker < threads, "worker ", worker, " is out of range");
    for (int64_t i = begin; i < end; ++i) starts[i] += begin;
  });
}

void Forgetful(od::Call& /*call*/) {}

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"greeting", "fuse"});
  if (options.Has("greeting")) plugin.Log(OD_LOG_WARNING, std::string(options.Str("greeting")));
  if (options.Has("fuse") && options.Bool("fuse")) plugin.Claimer(od::Inspector<ClaimMultiplyAdds>);

  plugin.Kernel<VectorNeg>("Neg", {od::Where<float>("T")});
  plugin.Op("NewList() -> (list: variant)");
  plugin.Kernel<NewList>("NewList");
  plugin.Op("Push(list: variant, item: T) -> (longer: variant) {T: type}");
  plugin.Kernel<Push>("Push");
  plugin.Op("Length(list: variant) -> (length: int64)");
  plugin.Kernel<Length>("Length");
  plugin.Op("Chunks(count: int64, grain: int64) -> (starts: int64)");
  plugin.Kernel<Chunks>("Chunks");
  plugin.Op("Forgetful() -> (y: float)");
  plugin.Kernel<Forgetful>("Forgetful");
}

}  // namespace

OD_PLUGIN("vendor", "1.0", Register)
