// A program may choose any locale, and gets the results of the C locale.
#include <opdock/profile.h>
#include <opdock/train.h>

#include <clocale>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

// Makes a locale such as "de_DE.UTF-8" that of both C and C++.
class GlobalLocale {
 public:
  explicit GlobalLocale(const std::string& name) {
    const size_t dot = name.find('.');
    const ProcessResult made = Shell("localedef -i " + name.substr(0, dot) + " -f " +
                                     name.substr(dot + 1) + " " + (folder_.path() / name).string());
    if (made.status != 0) throw std::runtime_error("install the package locales: " + made.output);
    setenv("LOCPATH", folder_.path().c_str(), 1);
    std::locale::global(std::locale(name));
    unsetenv("LOCPATH");
  }
  GlobalLocale(const GlobalLocale&) = delete;
  GlobalLocale& operator=(const GlobalLocale&) = delete;
  ~GlobalLocale() { std::locale::global(std::locale::classic()); }

 private:
  TempFolder folder_;
};

using Texts = std::map<std::string, std::string>;

void AddOps(const Runtime& runtime, Texts& texts) {
  const auto run = [&](const std::string& op, const std::vector<Tensor>& inputs,
                       const Attrs& attrs = {}) {
    const Tensor result = RunOp(op, inputs, attrs, runtime)[0];
    if (result.dtype() != DType::kString) {
      texts[op].append(reinterpret_cast<const char*>(result.bytes().data()), result.bytes().size());
      return;
    }
    for (const std::string_view text : result.values<String>()) texts[op].append(text) += ' ';
  };
  const Tensor number = Tensor::Scalar(1234.5F);
  run("AsString", {number});
  run("AsString", {number}, {{"scientific", true}, {"precision", 2}});
  run("AsString", {FromDoubles(DType::kComplex64, {}, {1.5, 2.5})}, {{"shortest", true}});
  run("AsString", {Tensor::Scalar(1'234'567)}, {{"width", 8}, {"fill", "0"}});
  run("StringFormat", {number});
  run("StringToNumber", {Literal("{'1234.5','INF'}")});
  run("DecodeCSV", {Literal("'1234.5'"), Tensor::Zeros(DType::kFloat32, {1})});
  for (const char* op : {"StringLower", "StringUpper"}) {
    for (const char* encoding : {"", "utf-8"})
      run(op, {Tensor::Strings({}, {"IiÄäİı"})}, {{"encoding", encoding}});
  }
  run("StaticRegexReplace", {Literal("'Ii'")}, {{"pattern", "(?i)i"}, {"rewrite", "x"}});
}

void AddGraph(const Runtime& runtime, Texts& texts) {
  Graph graph(runtime);
  graph.Import(R"(node { name: "Init" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
    attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2000 } }
                                         float_val: 1234.5 float_val: -Inf } } } }
    node { name: "leaky" op: "LeakyRelu" input: "Init" attr { key: "T" value { type: DT_FLOAT } }
           attr { key: "alpha" value { f: 0.25 } } })",
               {.format = GraphFormat::kText});
  texts["graph"] = graph.Export(GraphFormat::kText);

  std::vector<Span> trace;
  Session(graph).Run({}, {graph.GetOutput("leaky")}, {}, {.trace = &trace});
  for (Span& span : trace) {
    span.start = std::chrono::steady_clock::time_point(std::chrono::nanoseconds(1'234'567'500));
    span.duration = std::chrono::nanoseconds(7'654'321'500);
    span.thread = 12'345;
  }
  const TempFolder folder;
  WriteTrace(trace, folder.path() / "trace.json");
  texts["trace"] = ReadFile(folder.path() / "trace.json");
  texts["profile"] = CostliestNodes(trace);
}

void AddSaver(const Runtime& runtime, Texts& texts) {
  const TempFolder folder;
  const Scope scope(runtime);
  train::Variables variables;
  const train::Variable weights = variables.Add(scope, "Init", train::Zeros(scope, {2000}));
  const train::Saver saver(scope, variables, folder.path(), {.keep = 2});
  Session session(scope.graph());
  saver.RestoreOrInitialize(session);
  for (const int step : {999, 1000, 1'234'567}) saver.Save(session, step);
  for (const auto& file : std::filesystem::directory_iterator(folder.path()))
    texts[file.path().filename()] = ReadFile(file);
  Session restored(scope.graph());
  texts["latest"] = saver.RestoreOrInitialize(restored).value_or("").filename();
  EXPECT_EQ(restored.Run({}, {weights})[0].size(), 2000);
}

Texts Results() {
  const TempFolder folder;
  const Config config = Config::FromFile(folder.Write("config.toml", "memory_limit = '1.5 GiB'"));
  EXPECT_EQ(config.memory_limit, size_t{3} << 29U);
  const Runtime runtime(config);
  Texts texts;
  AddOps(runtime, texts);
  AddGraph(runtime, texts);
  AddSaver(runtime, texts);
  return texts;
}

TEST(Locale, ChangesNoResult) {
  const Texts wanted = Results();
  EXPECT_EQ(wanted.at("AsString"), "1234.500000 1.23e+03 (1.5,2.5) 01234567 ");
  EXPECT_EQ(wanted.at("latest"), "ckpt-1234567");
  // In the second, the capital of i is no ASCII letter, and most high bytes are letters.
  for (const char* name : {"de_DE.UTF-8", "tr_TR.ISO-8859-9"}) {
    const GlobalLocale locale(name);
    Texts got = Results();
    for (const auto& [what, text] : wanted) EXPECT_EQ(got[what], text) << what << " in " << name;
    EXPECT_STREQ(localeconv()->decimal_point, ",") << "the program must keep its own locale";
  }
}

}  // namespace
}  // namespace opdock::testing
