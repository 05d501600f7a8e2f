#include "onednn.h"

#include <dlfcn.h>

#include <oneapi/dnnl/dnnl.hpp>

namespace tuned::dnn {

struct Primitive::State {
  struct Argument {
    int id;
    dnnl::memory::desc layout;
  };
  std::shared_ptr<void> reservation;
  dnnl::engine engine;
  dnnl::primitive primitive;
  std::vector<Argument> arguments;  // the inputs, the output, the scratch memory
};

namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Sizes = dnnl::memory::dims;
using od::WindowGeometry;

constexpr auto kFloat = dnnl::memory::data_type::f32;

struct OpenMp {
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
};

// The runtime that oneDNN has brought into the process, if it was built on one.
const OpenMp& FindOpenMp() {
  static const OpenMp kOpenMp = [] {
    OpenMp found;
    void* symbol = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    Dl_info library{};
    if (symbol == nullptr || dladdr(symbol, &library) == 0) return found;
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    found.set_num_threads = reinterpret_cast<void (*)(int)>(symbol);
    found.get_max_threads = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
    return found;
  }();
  return kOpenMp;
}

// oneDNN asks OpenMP for the number of threads both when it makes a primitive and when it runs one.
// The setting belongs to the thread, which may be the application's, so it is put back.
class OneThread {
 public:
  OneThread() : saved_(FindOpenMp().get_max_threads ? FindOpenMp().get_max_threads() : 1) {
    if (saved_ != 1) FindOpenMp().set_num_threads(1);
  }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() {
    if (saved_ != 1) FindOpenMp().set_num_threads(saved_);
  }

 private:
  int saved_;
};

// oneDNN allocates a primitive's code itself, and does not tell its size. Convolutions of
// version 2.6 measured 58 to 122 KiB of resident memory each.
constexpr size_t kPrimitiveBytes = 256 << 10;

// Counts memory against the runtime's limit, by holding a block that is never touched.
std::shared_ptr<void> Reserve(const od_load* load, size_t bytes) {
  void* memory = nullptr;
  od::Check(od::Host().allocate_cache(load, bytes, &memory));
  return {memory, [load, bytes](void* owned) { od::Host().release_cache(load, owned, bytes); }};
}

// Makes primitives. With the default scratchpad, one could run only on the thread that made it.
class Factory {
 public:
  explicit Factory(const od_load* load) : load_(load) {
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    // The default is the process's, and ONEDNN_DEFAULT_FPMATH_MODE may have made it bfloat16.
    attributes_.set_fpmath_mode(dnnl::fpmath_mode::strict);
  }

  // These two hide the difference between versions 2 and 3. The result is empty if there is no
  // implementation.
  template <class Op, class... Arguments>
  typename Op::primitive_desc Forward(const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine_, arguments..., attributes_, true};
#else
    return {typename Op::desc(arguments...), attributes_, engine_, true};
#endif
  }
  template <class Op, class Hint, class... Arguments>
  typename Op::primitive_desc Backward(const Hint& forward, const Arguments&... arguments) const {
#if DNNL_VERSION_MAJOR >= 3
    return {engine_, arguments..., forward, attributes_, true};
#else
    return {typename Op::desc(arguments...), attributes_, engine_, forward, true};
#endif
  }

  Primitive Make(const dnnl::primitive_desc_base& description,
                 std::vector<Primitive::State::Argument> arguments) const {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()});
    return Primitive(std::make_shared<Primitive::State>(
        Primitive::State{Reserve(load_, kPrimitiveBytes), engine_,
                         dnnl::primitive(description.get()), std::move(arguments)}));
  }
  Primitive Reorder(const Layout& from, const Layout& to) const {
    return Make(dnnl::reorder::primitive_desc(engine_, from, engine_, to, attributes_),
                {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

 private:
  const od_load* load_;
  OneThread one_thread_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::primitive_attr attributes_;
};

bool IsTuned(const dnnl::primitive_desc_base& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

// oneDNN's generated code counts bytes in 32 bits, and expects every window to meet the input.
bool IsOrdinary(const WindowGeometry& g) {
  constexpr int64_t kMaxElements = int64_t{1} << 28;
  for (const od::WindowAxis& axis : {g.rows, g.cols}) {
    const int64_t span = (axis.window - 1) * axis.dilation + 1;
    if (std::max(span, axis.stride) > axis.input) return false;
    if (std::max(axis.pad_before, axis.pad_after) >= span) return false;
  }
  return std::max(od::Product(g.InputDims()), od::Product(g.OutputDims())) < kMaxElements;
}

// A geometry in oneDNN's terms.
struct Shapes {
  explicit Shapes(const WindowGeometry& g)
      : x({g.batch, g.in_channels, g.rows.input, g.cols.input}, kFloat,
          g.channels_first ? Tag::nchw : Tag::nhwc),
        y({g.batch, g.out_channels, g.rows.output, g.cols.output}, kFloat,
          g.channels_first ? Tag::nchw : Tag::nhwc),
        window{g.rows.window, g.cols.window},
        strides{g.rows.stride, g.cols.stride},
        gaps{g.rows.dilation - 1, g.cols.dilation - 1},
        before{g.rows.pad_before, g.cols.pad_before},
        after{g.rows.pad_after, g.cols.pad_after} {}

  Layout x, y;
  Sizes window, strides, gaps, before, after;
};

int64_t FloatsIn(const Layout& layout) {
  return static_cast<int64_t>((layout.get_size() + sizeof(float) - 1) / sizeof(float));
}

// Each value has the bits of those that it includes.
bool Uses(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

#if DNNL_VERSION_MAJOR >= 3
using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;
#else
using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;
#endif

}  // namespace

void Prepare() {
  FindOpenMp();
  dnnl::set_primitive_cache_capacity(0);
}

bool Multiply(const Product& p) {
  if (p.a_rows.table != nullptr || p.a_cols.table != nullptr) return false;
  const bool a_transposed = p.a_cols.stride != 1 || p.a_rows.stride < p.k;
  if (a_transposed && p.a_rows.stride != 1 && p.m > 1) return false;
  const OneThread one_thread;
  return dnnl_sgemm(a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N', p.m, p.n, p.k, 1, p.a,
                    a_transposed ? p.a_cols.stride : p.a_rows.stride, p.b, p.b_stride,
                    p.accumulate ? 1 : 0, p.c, p.c_stride) == dnnl_success;
}

int64_t Primitive::scratch_floats() const { return FloatsIn(state_->arguments.back().layout); }

void Primitive::Run(std::initializer_list<const float*> inputs, float* output,
                    float* scratch) const {
  const OneThread one_thread;
  std::unordered_map<int, dnnl::memory> memories;
  const auto bind = [&](const float* data) {
    const auto& [id, layout] = state_->arguments[memories.size()];
    memories.emplace(id, dnnl::memory(layout, state_->engine, const_cast<float*>(data)));
  };
  std::ranges::for_each(inputs, bind);
  bind(output);
  bind(scratch);
  dnnl::stream stream(state_->engine);
  state_->primitive.execute(stream, memories);
  stream.wait();
}

std::optional<Convolution> MakeConvolution(const od_load* load, Pass pass,
                                           const WindowGeometry& g) {
  if (!IsOrdinary(g)) return std::nullopt;
  const Factory factory(load);
  const Shapes s(g);
  Sizes sizes{g.out_channels / g.groups, g.in_channels / g.groups, g.rows.window, g.cols.window};
  if (g.groups > 1) sizes.insert(sizes.begin(), g.groups);
  const Layout hwio(sizes, kFloat, g.groups > 1 ? Tag::hwigo : Tag::hwio);
  const Layout any(sizes, kFloat, Tag::any);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  const auto forward = factory.Forward<dnnl::convolution_forward>(
      pass == Pass::kForward ? dnnl::prop_kind::forward_inference
                             : dnnl::prop_kind::forward_training,
      kDirect, s.x, any, s.y, s.strides, s.gaps, s.before, s.after);
  if (!IsTuned(forward)) return std::nullopt;
  if (pass == Pass::kForward) {
    const Layout filter = forward.weights_desc();
    return Convolution{
        factory.Make(forward,
                     {{DNNL_ARG_SRC, s.x}, {DNNL_ARG_WEIGHTS, filter}, {DNNL_ARG_DST, s.y}}),
        factory.Reorder(hwio, filter), FloatsIn(filter)};
  }
  if (pass == Pass::kInputGradient) {
    const auto backward = factory.Backward<dnnl::convolution_backward_data>(
        forward, kDirect, s.x, any, s.y, s.strides, s.gaps, s.before, s.after);
    if (!IsTuned(backward)) return std::nullopt;
    const Layout filter = backward.weights_desc();
    return Convolution{factory.Make(backward, {{DNNL_ARG_DIFF_DST, s.y},
                                               {DNNL_ARG_WEIGHTS, filter},
                                               {DNNL_ARG_DIFF_SRC, s.x}}),
                       factory.Reorder(hwio, filter), FloatsIn(filter)};
  }
  const auto backward = factory.Backward<dnnl::convolution_backward_weights>(
      forward, kDirect, s.x, any, s.y, s.strides, s.gaps, s.before, s.after);
  if (!IsTuned(backward)) return std::nullopt;
  const Layout filter = backward.diff_weights_desc();
  return Convolution{factory.Make(backward, {{DNNL_ARG_SRC, s.x},
                                             {DNNL_ARG_DIFF_DST, s.y},
                                             {DNNL_ARG_DIFF_WEIGHTS, filter}}),
                     factory.Reorder(filter, hwio), FloatsIn(filter)};
}

std::optional<Primitive> MakePooling(const od_load* load, PoolingKind kind,
                                     const WindowGeometry& g) {
  if (!IsOrdinary(g)) return std::nullopt;
  const Factory factory(load);
  const Shapes s(g);
  const bool is_gradient = kind == PoolingKind::kAverageGradient;
  constexpr auto kMean = dnnl::algorithm::pooling_avg_exclude_padding;
  const auto forward = factory.Forward<PoolingForward>(
      is_gradient ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference, kMean,
      s.x, s.y, s.strides, s.window, s.gaps, s.before, s.after);
  if (!IsTuned(forward)) return std::nullopt;
  if (!is_gradient) return factory.Make(forward, {{DNNL_ARG_SRC, s.x}, {DNNL_ARG_DST, s.y}});
  const auto backward = factory.Backward<PoolingBackward>(forward, kMean, s.x, s.y, s.strides,
                                                          s.window, s.gaps, s.before, s.after);
  if (!IsTuned(backward)) return std::nullopt;
  return factory.Make(backward, {{DNNL_ARG_DIFF_DST, s.y}, {DNNL_ARG_DIFF_SRC, s.x}});
}

bool HasAmx() {
  static const bool kHasAmx = Uses(dnnl::cpu_isa::avx512_core_amx);
  return kHasAmx;
}

std::optional<Primitive> MakeWordProduct(const od_load* load, Arithmetic arithmetic, int64_t m,
                                         int64_t n, int64_t words) {
  using Type = dnnl::memory::data_type;
  constexpr int64_t kMostWords = int64_t{1} << 20;  // its code counts bytes in 32 bits
  const bool has_pairs = arithmetic == Arithmetic::kBFloat16Pairs;
  // Without VNNI, its sums of bytes would saturate.
  if (words > kMostWords ||
      !Uses(has_pairs ? dnnl::cpu_isa::avx512_core_bf16 : dnnl::cpu_isa::avx512_core_vnni))
    return std::nullopt;
  const int64_t k = words * (has_pairs ? 2 : 4);
  const Layout a({m, k}, has_pairs ? Type::bf16 : Type::u8, Tag::ab);
  const Layout b({k, n}, has_pairs ? Type::bf16 : Type::s8,
                 has_pairs ? Tag::BA16a64b2a : Tag::BA16a64b4a);
  const Layout c({m, n}, has_pairs ? kFloat : Type::s32, Tag::ab);
  const Factory factory(load);
  const auto product = factory.Forward<dnnl::matmul>(a, b, c);
  if (!IsTuned(product)) return std::nullopt;
  return factory.Make(product, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
}

}  // namespace tuned::dnn
