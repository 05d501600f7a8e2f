// Tuned float32 kernels for the ops where time goes. Options:
//
//   isa     "avx512", "avx2" or "baseline": the newest instruction set that the plugin's own loops
//           may use. oneDNN has the environment variable ONEDNN_MAX_CPU_ISA for that.
//   engine  "onednn" or "simd": who runs the products, convolutions and poolings that both can run.
//           "auto", the default, goes by the shapes.

#include "common/update_driver.h"
#include "context.h"
#include "onednn.h"

namespace tuned {
namespace {

Routines ChooseRoutines(std::string_view limit) {
  od::Require(limit == "avx512" || limit == "avx2" || limit == "baseline",
              "option 'isa' must be avx512, avx2 or baseline, but is '", limit, "'");
#ifdef __x86_64__
  if (limit != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 =
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return limit == "avx512" && has_avx512 ? avx512::MakeRoutines() : avx2::MakeRoutines();
  }
#endif
  return baseline::MakeRoutines();
}

Engine ParseEngine(std::string_view name) {
  if (name == "onednn") return Engine::kOneDnn;
  if (name == "simd") return Engine::kSimd;
  od::Require(name == "auto", "option 'engine' must be auto, onednn or simd, but is '", name, "'");
  return Engine::kAuto;
}

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"isa", "engine"});
  const auto option = [&](std::string_view name, std::string_view otherwise) {
    return options.Has(name) ? options.Str(name) : otherwise;
  };
  const Context& context = plugin.Keep(Context{ChooseRoutines(option("isa", "avx512")),
                                               ParseEngine(option("engine", "auto")), plugin.load(),
                                               std::make_shared<PackedStore>(plugin.load())});
  dnn::Prepare();

  for (const update::Binding& binding : context.updates) {
    update::Register(plugin, OD_FLOAT32, binding);
  }
  RegisterConvolutions(plugin, context);
  RegisterEinsum(plugin, context);
  RegisterElementwise(plugin, context);
  RegisterFusions(plugin, context);
  RegisterMatMuls(plugin, context);
  RegisterPooling(plugin, context);
  RegisterReductions(plugin, context);
}

}  // namespace
}  // namespace tuned

OD_PLUGIN("cpu-onednn", OPDOCK_VERSION, tuned::Register)
