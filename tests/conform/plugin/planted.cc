// A plugin that is sound, except for the one fault that its option `fault` names.

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <opdock/plugin.hpp>

namespace {

struct Fault {
  bool operator==(std::string_view other) const { return name == other; }

  std::string name;
  const od_load* load;
};

class Planted {
 public:
  Planted(const od::Node& /*node*/, const Fault& fault) : fault_(fault) {}

 protected:
  const Fault& fault_;
};

class Relu : Planted {
 public:
  Relu(const od::Node& node, const Fault& fault) : Planted(node, fault) {
    if (fault == "declines") od::Decline("not today");
  }

  void operator()(od::Call& call, od::In<float> x) {
    const int64_t count = x.size();
    Misbehave(call, x);
    const od::Out<float> y =
        call.Output<float>(0, x.dims(), fault_ == "overrun" ? 0 : od::Reuse(0));
    if (fault_ == "aliasing") std::fill(y.begin(), y.end(), 0.0F);  // before x is read
    if (fault_ != "stale-cache" || std::ssize(cache_) != count) cache_.assign(x.begin(), x.end());
    for (int64_t i = 0; i < count; ++i) {
      const float value = cache_[fault_ == "wraps" ? static_cast<uint16_t>(i) : i];
      y[i] = value < 0 || (fault_ == "drops-nan" && std::isnan(value)) ? 0 : value;
      if (fault_ == "rounds") y[i] = od::Half(y[i]);
    }
    if (fault_ == "overrun" && count % 16 != 0) y.data()[count] = 0;
    if (fault_ == "underrun" && count > 0) y.data()[-1] = 0;
  }

 private:
  void Misbehave(od::Call& call, od::In<float> x) const {
    if (fault_ == "crash" && x.size() == 0) std::abort();
    while (fault_ == "hang" && x.size() == 0) pause();
    if (fault_ == "overread" && x.size() == 0) *call.Scratch<float>(1).data() = *x.data();
    if (fault_ == "scratch-overrun") call.Scratch<float>(3).data()[3] = 0;
    if (fault_ == "changes-input" && x.size() > 0) *const_cast<float*>(x.data()) += 1;
    if (fault_ == "needs-alignment") {
      od::Require(reinterpret_cast<uintptr_t>(x.data()) % 16 == 0, "unaligned");
    }
    if (void* volatile lost = fault_ == "leak" ? std::malloc(40) : nullptr) static_cast<void>(lost);
    if (void* lost = nullptr; fault_ == "cache-leak") {
      od::Check(od::Host().allocate_cache(fault_.load, 64, &lost));
    }
  }

  std::vector<float> cache_;
};

class BiasAdd : Planted {
 public:
  BiasAdd(const od::Node& node, const Fault& fault) : Planted(node, fault) {
    if (node.Str("data_format") != "NHWC") od::Decline("it takes only NHWC");
  }

  void operator()(od::Call& call, od::In<float> x, od::In<float> bias) const {
    od::Require(x.rank() >= 2 && bias.rank() == 1, "wrong ranks");
    od::Require(fault_ == "no-check" || bias.size() == x.dims().back(), "wrong length of the bias");
    static std::array<float, 64> shared;
    const bool shares = fault_ == "race" && bias.size() <= std::ssize(shared);
    if (shares) std::copy(bias.begin(), bias.end(), shared.begin());
    const float* addends = shares ? shared.data() : bias.data();
    const od::Out<float> y = call.Output<float>(0, x.dims());
    for (int64_t i = 0; i < x.size(); ++i) {
      y[i] = x[i] + (bias.size() > 0 ? addends[i % bias.size()] : 0);
    }
  }
};

class AvgPool : Planted {
 public:
  AvgPool(const od::Node& node, const Fault& fault) : Planted(node, fault) {
    if (node.Str("data_format") != "NHWC" || node.Str("padding") != "SAME") {
      od::Decline("it takes only NHWC and SAME");
    }
    std::ranges::copy(node.Ints("ksize").first(4), window_.begin());
    std::ranges::copy(node.Ints("strides").first(4), strides_.begin());
  }

  void operator()(od::Call& call, od::In<float> x) const {
    od::Require(x.rank() == 4, "wrong rank");
    const od::Dims in = x.dims();
    const auto steps = [&](int axis) { return (in[axis] + strides_[axis] - 1) / strides_[axis]; };
    const auto extent = [&](int axis, int64_t step) {
      const int64_t padding = (steps(axis) - 1) * strides_[axis] + window_[axis] - in[axis];
      const int64_t first = step * strides_[axis] - std::max<int64_t>(padding, 0) / 2;
      return std::pair(std::max<int64_t>(first, 0), std::min(first + window_[axis], in[axis]));
    };
    const od::Out<float> y = call.Output<float>(0, od::DimVector{in[0], steps(1), steps(2), in[3]});
    for (int64_t i = 0; i < y.size(); ++i) {
      const int64_t pixel = i / in[3];
      const int64_t image = pixel / steps(2) / steps(1);
      const auto [top, bottom] = extent(1, pixel / steps(2) % steps(1));
      const auto [left, right] = extent(2, pixel % steps(2));
      float sum = 0;
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) {
          sum += x[((image * in[1] + row) * in[2] + column) * in[3] + i % in[3]];
        }
      }
      y[i] = sum /
             (fault_ == "edge-window" ? window_[1] * window_[2] : (bottom - top) * (right - left));
    }
  }

 private:
  std::array<int64_t, 4> window_{};
  std::array<int64_t, 4> strides_{};
};

// The plugin's own op, for which there is no reference.
struct Twice : Planted {
  using Planted::Planted;
  void operator()(od::Call& call, od::In<float> x) const {
    const od::Out<float> y = call.Output<float>(0, x.dims());
    for (int64_t i = fault_ == "unwritten" ? 1 : 0; i < x.size(); ++i) y[i] = 2 * x[i];
  }
};

struct Descend : Planted {
  using Planted::Planted;
  void operator()(od::Call& call, od::Tensor /*var*/, od::In<float> rate, od::In<float> g) const {
    const od::Record variable = call.Handle(0);
    call.Lock(variable, od::Access::kWrite);
    const od::Out<float> x = variable.Write();
    const bool fits = rate.rank() == 0 && std::ranges::equal(x.dims(), g.dims());
    if (fault_ == "writes-first" && !fits && x.size() > 0) x[0] += 1;
    od::Require(fits, "wrong shapes");
    for (int64_t i = fault_ == "wrong-state" ? 1 : 0; i < x.size(); ++i) x[i] -= rate[0] * g[i];
  }
};

// Stands for AddV2(Mul(a, b), c).
struct MultiplyAdd {
  MultiplyAdd(const od::Node& /*last*/, float sign) : sign(sign) {}
  void operator()(od::Call& call, od::In<float> a, od::In<float> b, od::In<float> c) const {
    const od::Out<float> y = call.Output<float>(0, a.dims());
    for (int64_t i = 0; i < a.size(); ++i) y[i] = a[i] * b[i % b.size()] + sign * c[i % c.size()];
  }
  float sign;
};

void ClaimWrongly(od::Subgraph& graph) {
  for (int add = 0; add < graph.size(); ++add) {
    const od::Node node = graph.node(add);
    const int mul = node.op() == "AddV2" ? graph.source(add, 0).node : -1;
    if (mul < 0 || graph.node(mul).op() != "Mul" || node.Type("T") != OD_FLOAT32) continue;
    graph.Claim<MultiplyAdd>("MultiplyAdd",
                             {{mul, add}, {{mul, 0}, {mul, 1}, {add, 1}}, {{add, 0}}}, -1.0F);
  }
}

char* At(void* handle, uint64_t offset) { return static_cast<char*>(handle) + offset; }

// A device in host memory, whose work is done when it is queued.
od_device MakeDevice(const Fault& fault) {
  constexpr auto kDone = [](auto...) -> od_status* { return nullptr; };
  od_device device{sizeof(od_device), "SLATE", "host memory", 0, const_cast<Fault*>(&fault)};
  device.allocate = [](void*, void*, uint64_t bytes, void** out) -> od_status* {
    *out = new char[bytes];
    return nullptr;
  };
  device.release = [](void*, void*, void* handle) { delete[] static_cast<char*>(handle); };
  device.upload = [](void*, void*, void* to, uint64_t offset, const void* from,
                     uint64_t bytes) -> od_status* {
    std::memcpy(At(to, offset), from, bytes);
    return nullptr;
  };
  device.download = [](void*, void*, void* to, void* from, uint64_t offset,
                       uint64_t bytes) -> od_status* {
    std::memcpy(to, At(from, offset), bytes);
    return nullptr;
  };
  device.copy = [](void* data, void*, void* to, uint64_t to_offset, void* from,
                   uint64_t from_offset, uint64_t bytes) -> od_status* {
    if (*static_cast<const Fault*>(data) == "copy-offset") from_offset = 0;
    std::memcpy(At(to, to_offset), At(from, from_offset), bytes);
    return nullptr;
  };
  device.create_stream = [](void* data, void** out) -> od_status* {
    *out = data;
    return nullptr;
  };
  device.destroy_stream = device.destroy_event = [](void*, void*) {};
  device.record_event = kDone;
  device.await_event = kDone;
  device.begin_run = kDone;
  device.end_run = kDone;
  return device;
}

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"fault"});
  const Fault& fault = plugin.Keep(Fault{std::string(options.Str("fault")), plugin.load()});
  if (fault == "crash-in-init") std::abort();
  if (fault == "open-file") open("/dev/null", O_RDONLY | O_CLOEXEC);

  od::OpOptions twice{.infer = od::SameShape,
                      .gradient = [](od::Gradient& g) { g.Set(0, g.Add("Twice", {g.dy()})); }};
  if (fault == "gradient") twice.gradient = [](od::Gradient& g) { g.Set(0, g.dy()); };
  if (fault == "shape") twice.infer = [](od::Inference& node) { node.Set(0, od::Shape::Scalar()); };
  plugin.Op("Twice(x: T) -> (y: T) {T: type}", twice);

  const od_constraint floats = od::Where<float>("T");
  plugin.KernelWith<Relu>("Relu", {floats}, &fault);
  plugin.KernelWith<BiasAdd>("BiasAdd", {floats}, &fault);
  plugin.KernelWith<AvgPool>("AvgPool", {floats}, &fault);
  plugin.KernelWith<Twice>("Twice", {floats}, &fault);
  plugin.KernelWith<Descend>("ResourceApplyGradientDescent", {floats}, &fault);
  if (fault == "claim") plugin.Claimer(od::Inspector<ClaimWrongly>);
  plugin.Device(MakeDevice(fault));
}

}  // namespace

OD_PLUGIN("planted", "1.0", Register)
