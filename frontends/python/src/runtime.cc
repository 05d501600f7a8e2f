// The module itself: dtypes, errors, logging, configs and runtimes.
#include <opdock/log.h>
#include <opdock/serialized.h>

#include "bindings.h"
#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using namespace nb::literals;
using Seconds = std::chrono::duration<double>;
using Paths = std::optional<std::vector<std::filesystem::path>>;

template <class T>
T Field(nb::handle record, const char* name) {
  const nb::object value = record.attr(name);
  if (T result{}; nb::try_cast(value, result)) return result;
  throw nb::type_error(
      nb::str("{}.{} cannot be {!r}").format(record.type().attr("__name__"), name, value).c_str());
}

std::string PathField(nb::handle record, const char* name) {
  const nb::object value = record.attr(name);
  return value.is_none() ? "" : ToPath(value);
}

// A lone string would otherwise pass for the list of its letters.
nb::list ListField(nb::handle record, const char* name) {
  const nb::object value = record.attr(name);
  if (nb::isinstance<nb::str>(value)) RefuseType(value, std::string("a list for ") + name);
  return nb::list(value);
}

Paths PathsField(nb::handle record, const char* name) {
  if (record.attr(name).is_none()) return std::nullopt;
  std::vector<std::filesystem::path> paths;
  for (const nb::handle path : ListField(record, name)) paths.emplace_back(ToPath(path));
  return paths;
}

std::vector<std::string> TextsField(nb::handle record, const char* name) {
  std::vector<std::string> texts;
  for (const nb::handle text : ListField(record, name)) texts.push_back(ToBytes(text));
  return texts;
}

nb::object FromOptionalPath(const std::filesystem::path& path) {
  return path.empty() ? nb::none() : FromPath(path);
}

template <class T, class Convert>
nb::list Each(const std::vector<T>& items, Convert convert) {
  nb::list result;
  for (const T& item : items) result.append(convert(item));
  return result;
}

nb::object FromPaths(const Paths& paths) {
  return paths ? nb::object(Each(*paths, FromOptionalPath)) : nb::none();
}

constexpr std::array<std::string_view, 3> kFallbacks = {"allow", "warn", "error"};

Fallback ToFallback(const std::string& name) {
  const auto* found = std::ranges::find(kFallbacks, name);
  if (found == kFallbacks.end()) {
    throw Error(Code::kInvalidArgument, "fallback is allow, warn or error, not '" + name + "'");
  }
  return static_cast<Fallback>(found - kFallbacks.begin());
}

nb::object FromPlugin(const PluginInfo& it) {
  const auto device = [](const DeviceInfo& info) {
    return Record("DeviceInfo", info.name, info.ordinal, info.description);
  };
  return Record("PluginInfo", it.name, it.version, FromPath(it.path), it.build_id, it.abi_needed,
                it.abi_built, it.defined_ops, it.kernel_ops, Each(it.devices, device));
}

nb::object FromOp(const OpInfo& op) {
  const auto argument = [](const ArgSpec& it) {
    return Record("ArgSpec", it.name, FromDType(it.dtype), it.type_attr, it.type_list_attr,
                  it.count_attr, it.is_ref);
  };
  const auto attribute = [](const AttrSpec& it) {
    return Record("AttrSpec", it.name, FromText(NameOf(it.kind)), it.is_list,
                  it.default_value.has_value(),
                  it.default_value ? FromAttr(*it.default_value) : nb::none());
  };
  const Signature& signature = op.signature;
  return Record("OpInfo", signature.name, Each(signature.inputs, argument),
                Each(signature.outputs, argument), Each(signature.attrs, attribute),
                signature.ToString(), op.summary, op.plugin, op.is_stateful, op.has_gradient);
}

void BindDType(nb::module_& module) {
  using enum DType;
  nb::enum_<DType> type(module, "DType");
  for (const auto& [name, dtype] : std::initializer_list<std::pair<const char*, DType>>{
           {"float16", kFloat16},     {"bfloat16", kBFloat16},
           {"float32", kFloat32},     {"float64", kFloat64},
           {"int8", kInt8},           {"int16", kInt16},
           {"int32", kInt32},         {"int64", kInt64},
           {"uint8", kUInt8},         {"uint16", kUInt16},
           {"uint32", kUInt32},       {"uint64", kUInt64},
           {"bool", kBool},           {"string", kString},
           {"complex64", kComplex64}, {"complex128", kComplex128},
           {"qint8", kQInt8},         {"quint8", kQUInt8},
           {"qint16", kQInt16},       {"quint16", kQUInt16},
           {"qint32", kQInt32},       {"resource", kResource},
           {"variant", kVariant}}) {
    type.value(name, dtype);
  }
  for (od_dtype dtype = OD_FLOAT8_E5M2; dtype <= OD_UINT4; ++dtype) {
    type.value(std::string(od::NameOf(dtype)).c_str(), static_cast<DType>(dtype));
  }
}

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = Import("opdock.errors", "_class_of")(FromText(NameOf(error.code())));
    PyErr_SetObject(type.ptr(), FromText(error.what()).ptr());
  }
}

// A line reaches Python as soon as the main thread runs Python code, or any thread ends a run.
void ForwardLog(LogLevel level, std::string_view line) {
  Defer([level, text = std::string(line)] {
    try {
      Import("opdock._log", "emit")(static_cast<int>(level), FromText(text));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("opdock's log");
    }
  });
  Py_AddPendingCall([](void*) { return RunDeferred(), 0; }, nullptr);
}

}  // namespace

nb::object FromConfig(const Config& config) {
  const auto plugin = [](const PluginConfig& it) {
    return Record("PluginConfig", it.name, FromOptionalPath(it.path), it.optional,
                  FromAttrs(it.options), it.watch);
  };
  const auto rule = [](const PlacementRule& it) {
    return Record("PlacementRule", it.plugin, it.ops, it.nodes,
                  it.device < 0 ? nb::none() : nb::cast(it.device));
  };
  nb::object shadow = nb::none();
  if (const auto& it = config.shadow) {
    shadow =
        Record("ShadowConfig", it->plugin, FromPath(it->path), it->every, it->tolerance, it->watch);
  }
  const auto& [merge, fold, fuse, reuse, programs, branches] = config.optimize;
  return Record("Config", Each(config.plugins, plugin), config.threads,
                FromText(kFallbacks.at(static_cast<size_t>(config.fallback))), config.defaults,
                Each(config.rules, rule), FromOptionalPath(config.watched_file), shadow,
                Record("Optimizations", merge, fold, fuse, reuse, programs, branches),
                config.memory_limit,
                Record("FileAccess", FromPaths(config.files.read), FromPaths(config.files.write)),
                FromOptionalPath(config.profile),
                Record("TrialConfig", config.trial.enabled, config.trial.tolerance,
                       Seconds(config.trial.timeout).count(), FromOptionalPath(config.trial.cases)),
                Record("CacheConfig", config.cache.enabled, FromOptionalPath(config.cache.folder)));
}

Config ToConfig(nb::handle value) {
  if (!nb::isinstance(value, Import("opdock._records", "Config"))) {
    return Config::FromFile(ToPath(value));
  }
  const nb::object optimize = value.attr("optimize");
  const nb::object files = value.attr("files");
  const nb::object trial = value.attr("trial");
  const nb::object cache = value.attr("cache");
  Config config{
      .threads = Field<int>(value, "threads"),
      .fallback = ToFallback(Field<std::string>(value, "fallback")),
      .defaults = Field<bool>(value, "defaults"),
      .watched_file = PathField(value, "watched_file"),
      .optimize = {Field<bool>(optimize, "merge"), Field<bool>(optimize, "fold"),
                   Field<bool>(optimize, "fuse"), Field<bool>(optimize, "reuse"),
                   Field<bool>(optimize, "programs"), Field<bool>(optimize, "branches")},
      .memory_limit = Field<size_t>(value, "memory_limit"),
      .files = {PathsField(files, "read"), PathsField(files, "write")},
      .profile = PathField(value, "profile"),
      .trial = {Field<bool>(trial, "enabled"), Field<double>(trial, "tolerance"),
                ToTimeout(Field<double>(trial, "timeout")), PathField(trial, "cases")},
      .cache = {Field<bool>(cache, "enabled"), PathField(cache, "folder")},
  };
  for (const nb::handle it : ListField(value, "plugins")) {
    config.plugins.push_back({Field<std::string>(it, "name"), PathField(it, "path"),
                              Field<bool>(it, "optional"), ToAttrs(it.attr("options")),
                              Field<bool>(it, "watch")});
  }
  for (const nb::handle it : ListField(value, "rules")) {
    config.rules.push_back({TextsField(it, "ops"), TextsField(it, "nodes"),
                            Field<std::string>(it, "plugin"),
                            Field<std::optional<int>>(it, "device").value_or(-1)});
  }
  if (const nb::object it = value.attr("shadow"); !it.is_none()) {
    config.shadow = {Field<std::string>(it, "plugin"), PathField(it, "path"),
                     Field<int>(it, "every"), Field<double>(it, "tolerance"),
                     Field<bool>(it, "watch")};
  }
  return config;
}

Runtime ToRuntime(nb::handle value) {
  if (nb::isinstance<Runtime>(value)) return nb::cast<Runtime>(value);
  const Config config = value.is_none() ? Config::FromEnvironment() : ToConfig(value);
  const Unlocked unlocked;
  return Runtime(config);
}

std::chrono::milliseconds ToTimeout(std::optional<double> seconds) {
  constexpr double kLongest = 1e9;  // some thirty years, which no clock overflows at
  if (!seconds) return {};
  if (!(*seconds > 0)) throw Error(Code::kInvalidArgument, "a timeout must be positive, or None");
  return std::chrono::ceil<std::chrono::milliseconds>(Seconds(std::min(*seconds, kLongest)));
}

nb::object FromComparison(const Comparison& comparison) {
  const auto op = [](const OpComparison& it) {
    return Record("OpComparison", it.op, it.active_plugin, it.candidate_plugin, it.calls,
                  it.largest_difference, Seconds(it.active_time).count(),
                  Seconds(it.candidate_time).count());
  };
  nb::object divergence = nb::none();
  if (const auto& it = comparison.divergence) {
    divergence =
        Record("Divergence", it->node, it->op, it->plugin, it->difference, FromText(it->detail),
               nb::bytes(it->graph_def.data(), it->graph_def.size()), Each(it->inputs, FromTensor));
  }
  return Record("Comparison", comparison.runs, Each(comparison.ops, op), divergence,
                FromText(comparison.ToString()));
}

void BindRuntime(nb::module_& module) {
  using Unlocking = nb::call_guard<Unlocked>;
  module.attr("__version__") = FromText(Version());
  module.def(
      "build_id_of", [](nb::handle library) { return BuildIdOf(ToPath(library)); }, "library"_a);
  module.def(
      "read_config",
      [](nb::handle path) {
        return FromConfig(path.is_none() ? Config::FromEnvironment()
                                         : Config::FromFile(ToPath(path)));
      },
      "path"_a.none());
  module.def("describe_op", [](const Graph& graph, const std::string& op) {
    return FromOp(DescribeOp(graph, op));
  });
  module.def("forward_log",
             [](bool forwards) { SetLogSink(forwards ? LogSink(ForwardLog) : nullptr); });

  nb::class_<Runtime>(module, "Runtime")
      .def(
          "__init__",
          [](Runtime* self, nb::handle config) { new (self) Runtime(ToRuntime(config)); },
          "config"_a = nb::none())
      .def_prop_ro("threads", &Runtime::threads)
      .def("plugins", [](const Runtime& self) { return Each(self.Plugins(), FromPlugin); })
      .def("ops", [](const Runtime& self) { return Each(self.Ops(), FromOp); })
      .def(
          "swap",
          [](const Runtime& self, const std::string& plugin, nb::handle library, bool trial) {
            const std::string path = library.is_none() ? "" : ToPath(library);
            const Unlocked unlocked;
            self.Swap(plugin, path, {.trial = trial});
          },
          "plugin"_a, "library"_a = nb::none(), nb::kw_only(), "trial"_a = false)
      .def("roll_back", &Runtime::RollBack, "plugin"_a, Unlocking())
      .def(
          "apply",
          [](const Runtime& self, nb::handle value) {
            const Config config = ToConfig(value);
            const Unlocked unlocked;
            self.Apply(config);
          },
          "config"_a)
      .def(
          "wait_for_build",
          [](const Runtime& self, const std::string& plugin, const std::string& build_id,
             double timeout) { self.WaitForBuild(plugin, build_id, ToTimeout(timeout)); },
          "plugin"_a, "build_id"_a, "timeout"_a = 10.0, Unlocking())
      .def("shadow_report", [](const Runtime& self) { return FromComparison(self.ShadowReport()); })
      .def("status",
           [](const Runtime& self) { return Import("json", "loads")(FromText(self.Status())); });
}

}  // namespace opdock::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace opdock::python;
  nb::set_leak_warnings(false);  // a daemon thread's objects are never freed
  nb::register_exception_translator(TranslateError);
  InitializeInterrupts();
  BindDType(module);
  BindRuntime(module);
  BindGraph(module);
  BindSession(module);
  BindTraining(module);
  BindRecords(module);
}
