// A plugin to swap, in several builds. Op Tag gives the number of the build that runs it.

#include <opdock/plugin.hpp>

#ifdef BUILD_SANITIZED
// What instrumented code imports. No test runs under this sanitizer.
extern "C" void __hwasan_init();
[[gnu::constructor]] static void StartSanitizer() { __hwasan_init(); }
#endif

namespace {

#ifdef BUILD_ONE
constexpr int32_t kTag = 1;
#else
constexpr int32_t kTag = 2;
#endif

void Tag(od::Call& call) { call.Output<int32_t>(0, {})[0] = kTag; }

[[maybe_unused]] void Square(od::Call& call, od::In<float> x) {
  const od::Out<float> y = call.Output<float>(0, x.dims());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] * x[i];
#ifdef BUILD_WRONG
  y[x.size() - 1] *= 2;
#endif
}

void Register(od::Plugin& plugin) {
#ifdef BUILD_NEW_SIGNATURE
  plugin.Op("Tag() -> (tag: int32) {extra: int = 0}");
#else
  plugin.Op("Tag() -> (tag: int32)",
            {.infer = [](od::Inference& node) { node.Set(0, od::Shape::Scalar()); }});
#endif
  plugin.Kernel<Tag>("Tag");
#ifndef BUILD_NO_KERNEL
  plugin.Kernel<Square>("Square", {od::Where<float>("T")});
#endif
}

}  // namespace

OD_PLUGIN("tagger", "1.0", Register)
