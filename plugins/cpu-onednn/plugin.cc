// Tuned kernels for the ops where time goes. Options:
//
//   isa     "avx512", "avx2" or "baseline": the newest instruction set that the plugin's own loops
//           may use. oneDNN has the environment variable ONEDNN_MAX_CPU_ISA for that.
//   engine  "onednn" or "simd": who runs the products, convolutions and poolings that both can run.
//           "auto", the default, goes by the shapes.
//   unfuse  a list of the fusions to do without, by their names in fusion/fusions.cc
//   precision  "float32", the default, or "bfloat16": to what the factors of float32 products and
//           convolutions are rounded

#include <opdock/plugin/tuning.h>

#include "context.h"
#include "onednn.h"
#include "tuned/op_files.h"

namespace tuned {
namespace {

Isa ParseIsa(std::string_view name) {
  if (name == "avx512") return Isa::kAvx512;
  if (name == "avx2") return Isa::kAvx2;
  od::Require(name == "baseline", "option 'isa' must be avx512, avx2 or baseline, but is '", name,
              "'");
  return Isa::kBaseline;
}

Engine ParseEngine(std::string_view name) {
  if (name == "onednn") return Engine::kOneDnn;
  if (name == "simd") return Engine::kSimd;
  od::Require(name == "auto", "option 'engine' must be auto, onednn or simd, but is '", name, "'");
  return Engine::kAuto;
}

std::vector<std::string> ReadUnfused(const od::Attrs& options) {
  const od_attr* option = options.Find("unfuse");
  if (option == nullptr) return {};
  od::Require(option->is_list != 0 && (option->kind == OD_ATTR_STRING || option->count == 0),
              R"(option 'unfuse' must be a list of names, as in unfuse = ["attention"])");
  std::vector<std::string> names;
  for (const std::string_view name : options.Strs("unfuse")) names.emplace_back(name);
  return names;
}

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"isa", "engine", "unfuse", "precision"});
  const auto option = [&](std::string_view name, std::string_view otherwise) {
    return options.Has(name) ? options.Str(name) : otherwise;
  };
  const std::optional<Routines> routines = ChooseRoutines(ParseIsa(option("isa", "avx512")));
  const Engine engine = ParseEngine(option("engine", "auto"));
  const std::string_view precision = option("precision", "float32");
  od::Require(precision == "float32" || precision == "bfloat16",
              "option 'precision' must be float32 or bfloat16, but is '", precision, "'");
  if (precision == "bfloat16" && !(routines && routines->matrix.has_pairs)) {
    plugin.Log(OD_LOG_WARNING,
               "precision = \"bfloat16\" has no effect, and products stay in float32: it needs a "
               "CPU with AVX512-BF16 or AMX, and isa = \"avx512\"");
  }
  const std::vector<std::string> unfused = ReadUnfused(options);
  if (!routines) return;  // which leaves every op to the other plugins
  const Context& context = plugin.Keep(Context{*routines, engine, plugin.load(),
                                               std::make_shared<PackedStore>(plugin.load()),
                                               unfused, precision == "bfloat16"});
  dnn::Prepare();
  RegisterOps(plugin, context);
  RegisterFusions(plugin, context);
}

}  // namespace
}  // namespace tuned

// Of the fusions, those whose gain depends on the shapes.
OD_TUNING(R"(
[options]
engine = ["onednn", "simd"]
isa = ["avx2"]
unfuse = [["attention"], ["concatenation"], ["expansion"], ["loop_input"], ["prologue"]]
[narrow]
precision = ["bfloat16"]
)");

OD_PLUGIN("cpu-onednn", OPDOCK_VERSION, tuned::Register)
