// The opdock program, as a real process.

#include <nlohmann/json.hpp>

#include "support/saved_model.h"

namespace opdock::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string Npy(const std::string& code, const std::string& shape, const std::string& data,
                const std::string& fortran = "False") {
  std::string dict =
      "{'descr': '" + code + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }";
  dict.resize(117, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + dict + "\n" + data;
}

std::string Bytes(const std::vector<int16_t>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int16_t)};
}

class Program : public ::testing::Test {
 protected:
  Program() {
    Graph graph(Portable());
    graph.Add("Neg", {graph.Add("Placeholder", {}, {{"dtype", DType::kInt16}}, "x")}, {}, "net/y");
    const Output word = graph.Add("Placeholder", {}, {{"dtype", DType::kString}}, "word");
    graph.Add("StringJoin", {word, word}, {}, "twice");
    folder_.Write("model.pb", graph.Export());
    folder_.Write("model.pbtxt", graph.Export(GraphFormat::kText));
  }

  ProcessResult Run(const std::string& arguments, const std::string& environment = "") const {
    return Shell("cd " + folder_.path().string() + " && " + environment +
                 " '" OPDOCK_BUILD_DIR "/bin/opdock' " + arguments);
  }

  TempFolder folder_;
};

TEST_F(Program, ListsPluginsOfTheChosenConfig) {
  const std::string portable = "'" OPDOCK_SOURCE_DIR "/configs/portable.toml'";
  const auto report = nlohmann::json::parse(Run("plugins --json --config " + portable).output);
  ASSERT_EQ(report["plugins"].size(), 3);
  EXPECT_EQ(report["plugins"][0]["name"], "std-ops");
  EXPECT_THAT(report["plugins"][2]["kernels"].dump(), HasSubstr("\"MatMul\""));
  EXPECT_THAT(
      Run("plugins", "OPDOCK_CONFIG=" + portable).output,
      AllOf(HasSubstr("cpu-portable.so"), HasSubstr("needs 1.0"), Not(HasSubstr("onednn"))));
}

TEST_F(Program, PortableConfigKeepsOneDnnOutOfTheProcess) {
  const auto libraries = [&](const std::string& config) {
    return Run("plugins --config '" OPDOCK_SOURCE_DIR "/configs/" + config + "'", "LD_DEBUG=files")
        .output;
  };
  EXPECT_THAT(libraries("portable.toml"), AllOf(HasSubstr("libc.so"), Not(HasSubstr("libdnnl"))));
  if (std::filesystem::exists(OPDOCK_BUILD_DIR "/lib/opdock/cpu-onednn.so")) {
    EXPECT_THAT(libraries("cpu.toml"), HasSubstr("libdnnl"));
  }
}

TEST_F(Program, RunsOnNpyFilesOfAnyLayout) {
  const std::string wanted = Npy("<i2", "(2, 3)", Bytes({-1, -2, -3, -4, -5, -6}));
  for (const std::string& file : {Npy("<i2", "(2, 3)", Bytes({1, 2, 3, 4, 5, 6})),
                                  Npy("<i2", "(2, 3)", Bytes({1, 4, 2, 5, 3, 6}), "True"),
                                  Npy(">i2", "(2, 3)", Bytes({256, 512, 768, 1024, 1280, 1536}))}) {
    folder_.Write("x.npy", file);
    std::filesystem::remove_all(folder_.path() / "out");
    const ProcessResult result = Run("run model.pb --feed x=x.npy --fetch net/y --out out");
    EXPECT_EQ(result.status, 0) << result.output;
    EXPECT_EQ(ReadFile(folder_.path() / "out/net_y.npy"), wanted);
  }
  folder_.Write("word.npy", Npy("|S2", "(2,)", std::string("aba\0", 4)));
  folder_.Write("text.npy", Npy("<U1", "()", std::string("\xe9\0\0\0", 4)));
  EXPECT_EQ(Run("run --feed word=text.npy model.pb --fetch twice --out .").status, 0);
  EXPECT_EQ(ReadFile(folder_.path() / "twice.npy"), Npy("<S4", "()", "éé"));
  EXPECT_EQ(Run("run --feed word=word.npy model.pbtxt --fetch twice --out .").status, 0);
  EXPECT_EQ(ReadFile(folder_.path() / "twice.npy"),
            Npy("<S4", "(2,)", std::string("ababaa\0\0", 8)));
}

template <class T>
std::string NpyOf(const std::string& code, T value) {
  return Npy(code, "()", {reinterpret_cast<const char*>(&value), sizeof value});
}

TEST_F(Program, ConvertsFeedsAsThePythonPackageDoes) {
  const auto feed = [&](DType dtype, const std::string& file) {
    Graph graph(Portable());
    graph.Add("Placeholder", {}, {{"dtype", dtype}}, "x");
    folder_.Write("x.pb", graph.Export());
    folder_.Write("x.npy", file);
    return Run("run x.pb --feed x=x.npy --fetch x").output;
  };
  EXPECT_EQ(feed(DType::kFloat32, NpyOf("<f8", 0.1)), "x  float[]  0.1\n");
  EXPECT_EQ(feed(DType::kBFloat16, NpyOf("<f8", 257.0)), "x  bfloat16[]  256\n");
  EXPECT_EQ(feed(DType::kFloat16, NpyOf<int64_t>("<i8", -3)), "x  half[]  -3\n");
  EXPECT_EQ(feed(DType::kComplex64, NpyOf("<f8", 2.0)), "x  complex64[]  2+0j\n");
  EXPECT_EQ(feed(DType::kUInt8, NpyOf<int64_t>("<i8", 255)), "x  uint8[]  255\n");
  EXPECT_EQ(feed(DType::kUInt64, NpyOf<int64_t>("<i8", INT64_MAX)),
            "x  uint64[]  9223372036854775807\n");
  EXPECT_THAT(feed(DType::kFloat32, NpyOf("<f8", 1e300)), HasSubstr("too large for float"));
  EXPECT_THAT(feed(DType::kInt32, NpyOf<int64_t>("<i8", 1LL << 31)),
              HasSubstr("'x' takes int32, which cannot hold 2147483648"));
  EXPECT_THAT(feed(DType::kUInt8, NpyOf<int64_t>("<i8", -1)), HasSubstr("cannot hold -1"));
  EXPECT_THAT(feed(DType::kBool, NpyOf<int64_t>("<i8", 1)), HasSubstr("bool, but got int64"));
}

TEST_F(Program, AFailedWriteLeavesTheOldFiles) {
  Graph graph(Portable());
  graph.Constant(Tensor::Scalar(1), "small");
  graph.Constant(Tensor::Zeros(DType::kFloat32, {10000}), "large");
  graph.Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, "handle");
  graph.Constant(Tensor::Scalar(std::string("a\0", 2)), "padded");
  folder_.Write("g.pb", graph.Export());
  std::filesystem::create_directory(folder_.path() / "old");
  const std::array names = {"old/small.npy", "old/large.npy", "old/all.npz", "old/trace.json"};
  for (const char* name : names) folder_.Write(name, "precious");

  EXPECT_EQ(Run("run g.pb --fetch small --fetch handle --out old").status, 1);
  EXPECT_EQ(Run("run g.pb --fetch small --fetch handle --out old/all.npz").status, 1);
  EXPECT_THAT(Run("run g.pb --fetch padded --out old/small.npy").output, HasSubstr("zero byte"));
  // With no room for any file, as on a full disk.
  for (const std::string option :
       {"--out old/large.npy", "--out old", "--out old/all.npz", "--profile old/trace.json"}) {
    const ProcessResult result = Run("run g.pb --fetch large " + option,
                                     R"(sh -c 'trap "" XFSZ; ulimit -f 0; exec "$@"' -)");
    EXPECT_EQ(result.status, 1) << option;
    EXPECT_THAT(result.output, HasSubstr("old/"));
  }
  for (const char* name : names) EXPECT_EQ(ReadFile(folder_.path() / name), "precious") << name;
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path() / "old"), {}), 4);
}

TEST_F(Program, WritesThroughLinksAndKeepsPermissions) {
  namespace fs = std::filesystem;
  WriteSavedModel(folder_.path() / "saved");
  const fs::path real = folder_.Write("real", "");
  const fs::perms mine = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(real, mine);
  fs::create_symlink("real", folder_.path() / "link.npy");
  EXPECT_EQ(Run("run saved --signature train --out link.npy").status, 0);
  EXPECT_EQ(ReadFile(real), NpyOf("<f4", 4.0F));
  EXPECT_EQ(fs::status(real).permissions(), mine);
  EXPECT_THAT(Run("run saved --signature train --profile /dev/stdout").output,
              HasSubstr("traceEvents"));
}

TEST_F(Program, ExplainsTheDefaultSignature) {
  WriteSavedModel(folder_.path() / "saved");
  EXPECT_THAT(Run("explain saved").output,
              AllOf(HasSubstr("product"), HasSubstr("init"), Not(HasSubstr("AssignAdd"))));
}

TEST_F(Program, ExplainsEachNode) {
  EXPECT_THAT(Run("explain model.pb").output, ::testing::ContainsRegex("net/y +Neg +cpu-portable"));
  const auto nodes =
      nlohmann::json::parse(Run("explain model.pb --fetch twice --json").output)["nodes"];
  EXPECT_EQ(nodes.back()["node"], "twice");
  EXPECT_EQ(nodes.back()["plugin"], "cpu-portable");
  EXPECT_THAT(
      Run("explain model.pb --passes").output,
      ::testing::ContainsRegex("after expand.*# net/y\n.*after place.*net/y, on cpu-portable"));

  folder_.Write("odd.pbtxt", "node { name: 'a' op: 'Mystery' } node { name: 'b' op: 'Enigma' }");
  const ProcessResult odd = Run("explain odd.pbtxt");
  EXPECT_EQ(odd.status, 1);
  EXPECT_THAT(odd.output, HasSubstr("2 of 2 nodes cannot run"));
}

TEST_F(Program, ShowsTrainsAndResumesASavedModel) {
  WriteSavedModel(folder_.path() / "saved");
  EXPECT_THAT(Run("show saved").output,
              AllOf(HasSubstr("signature train"), HasSubstr("x  float[?]"), HasSubstr("w  float[]"),
                    HasSubstr("2  Assign\n")));
  EXPECT_THAT(Run("run saved --signature train --steps 4 --save new/later").output,
              HasSubstr("w  float[]  7"));
  // Results in a .npz file feed the next run.
  folder_.Write("x.npy", Npy("<f4", "(1,)", std::string("\0\0\0\x40", 4)));
  EXPECT_EQ(Run("run saved --restore new/later --feed x_in=x.npy --fetch x_in --out in.npz").status,
            0);
  EXPECT_THAT(Run("run saved --restore new/later --feed in.npz").output,
              HasSubstr("y  float[1]  14"));
  EXPECT_THAT(Run("run saved").output, HasSubstr("--feed x=FILE.npy"));
  folder_.Write("cut.npz", ReadFile(folder_.path() / "in.npz").substr(0, 100));
  EXPECT_THAT(Run("run saved --feed cut.npz").output, HasSubstr("cut.npz: it is no whole"));
}

TEST_F(Program, BenchesAndProfilesOnSeededInputs) {
  WriteSavedModel(folder_.path() / "saved");
  EXPECT_THAT(
      Run("bench saved --batch 8 --seconds 0.02 --callers 2 --profile t.json").output,
      AllOf(HasSubstr("p99"), HasSubstr("2 callers"), ::testing::ContainsRegex("Mul +product")));
  EXPECT_EQ(
      nlohmann::json::parse(ReadFile(folder_.path() / "t.json"))["traceEvents"][0]["args"]["node"],
      "product");
  EXPECT_THAT(Run("bench saved --shape x=2,2 --seconds 0.001").output,
              HasSubstr("the model declares [?]"));
  EXPECT_THAT(Run("bench model.pb").output, HasSubstr("--shape"));
  folder_.Write("profile.toml", "profile = 'any.json'");
  EXPECT_THAT(Run("run saved --signature train --config profile.toml").output,
              HasSubstr("profile written"));
  EXPECT_EQ(
      nlohmann::json::parse(ReadFile(folder_.path() / "any.json"))["traceEvents"].back()["name"],
      "AssignAdd");
}

TEST_F(Program, ComparesConfigsAndWritesACaseForTheVendor) {
  Graph graph(Portable());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{4}}});
  graph.Add("Square", {graph.Add("AddV2", {x, x})}, {}, "square");
  folder_.Write("square.pb", graph.Export());
  const std::string plugins = OPDOCK_BUILD_DIR "/tests/plugins/";
  const std::string entry = "[[plugin]]\nname = 'p'\npath = '" + plugins;
  for (const std::string name : {"tagger-ONE", "tagger-WRONG", "abacus"})
    folder_.Write(name + ".toml", entry + name + ".so'");
  EXPECT_EQ(Run("compare square.pb --against tagger-ONE.toml").status, 0);
  const ProcessResult wrong =
      Run("compare square.pb --config tagger-ONE.toml --against tagger-WRONG.toml --case case");
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.output, HasSubstr("node 'square' (Square) on p diverges first"));
  EXPECT_THAT(wrong.output, HasSubstr("--cases case --reference " + plugins + "tagger-ONE.so"));
  EXPECT_EQ(Run("conform " + plugins + "tagger-WRONG.so --cases case").status, 1);
  EXPECT_EQ(Run("conform " + plugins + "tagger-ONE.so --cases case").status, 0);
  EXPECT_THAT(Run("explain square.pb --dot --config abacus.toml").output,
              AllOf(HasSubstr("copy CPU to ABACUS:0"), HasSubstr("copy ABACUS:0 to CPU")));
}

TEST_F(Program, NamesFromAModelStayText) {
  // A function's nodes may have any name.
  const std::string name = R"(\033[2J\302\233\"];<x>\\\377)";
  const std::string function =
      R"(library { function {
      signature { name: "F)" +
      name + R"(" output_arg { name: "y" type: DT_INT32 } }
      node_def { name: ")" +
      name + R"(" op: "RandomUniformInt" input: ["s:output:0", "a:output:0", "b:output:0"]
                 attr { key: "T" value { type: DT_INT32 } } attr { key: "Tout" value { type: DT_INT32 } } }
      ret { key: "y" value: ")" +
      name + R"(:output:0" } )";
  const auto constant = [](const std::string& node, const std::string& value) {
    return R"(node_def { op: "Const" attr { key: "dtype" value { type: DT_INT32 } } name: ")" +
           node + R"(" attr { key: "value" value { tensor { dtype: DT_INT32 )" + value + "} } } }";
  };
  const auto model = [&](const std::string& limit) {
    return function + constant("s", "tensor_shape { dim { size: 0 } }") +
           constant("a", "int_val: 1") + constant("b", "int_val: " + limit) +
           R"(} } node { name: "call" op: "F)" + name + "\" }";
  };
  folder_.Write("0.pbtxt", model("0"));
  folder_.Write("5.pbtxt", model("5"));
  for (const char* command :
       {"show 5.pbtxt", "explain 5.pbtxt", "explain 5.pbtxt --dot", "explain 5.pbtxt --passes",
        "run 0.pbtxt --fetch call", "run 5.pbtxt --fetch call --profile trace.json"}) {
    const std::string output = Run(command).output;
    EXPECT_THAT(output, HasSubstr("x1b[2J")) << command;
    EXPECT_EQ(output.find_first_of("\033\233"), std::string::npos) << command;
  }
  EXPECT_THAT(Run("explain 5.pbtxt --dot").output, HasSubstr(R"(\"];<x>\\\\)"));
  for (const std::string& json :
       {Run("explain 5.pbtxt --json").output, ReadFile(folder_.path() / "trace.json")}) {
    EXPECT_THAT(nlohmann::json::parse(json).dump(), HasSubstr(R"(\u001b[2J)"));
  }
}

TEST_F(Program, TimeoutEndsARunThatWaits) {
  Graph graph(Portable());
  const Output empty =
      graph.Add("ConditionalAccumulator", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  graph.Add("AccumulatorTakeGradient", {empty, graph.Constant(Tensor::Scalar(1))},
            {{"dtype", DType::kFloat32}}, "never");
  folder_.Write("wait.pb", graph.Export());
  EXPECT_THAT(Run("run wait.pb --fetch never --timeout 0.01").output,
              HasSubstr("DEADLINE_EXCEEDED"));
}

TEST_F(Program, BadInputIsNamed) {
  folder_.Write("float.npy", Npy("<f4", "()", "abcd"));
  folder_.Write("short.npy", Npy("<i2", "(1000000000000,)", "ab"));
  folder_.Write("cut.pb", ReadFile(folder_.path() / "model.pb").substr(0, 20));
  folder_.Write("typo.toml", "thread = 1");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"run model.pb --feed x=float.npy --fetch net/y", "int16, but got float"},
      {"run model.pb --feed x=short.npy --fetch net/y", "short.npy: it is cut short"},
      {"run model.pb --feed x=model.pb --fetch net/y", "no .npy file"},
      {"run model.pb --feed x --fetch net/y", "NAME=FILE.npy"},
      {"run model.pb --fetch net/z", "did you mean 'net/y'"},
      {"run model.pb --fetch net/y", "must be fed"},
      {"run model.pb", "--fetch"},
      {"run model.pb --fetch net/y --save out/", "as in 'out/model'"},
      {"explain cut.pb", "cut.pb"},
      {"explain absent.pb", "absent.pb"},
      {"plugins --config typo.toml", "typo.toml:1"},
  };
  for (const auto& [arguments, words] : cases) {
    const ProcessResult result = Run(arguments);
    EXPECT_EQ(result.status, 1) << arguments;
    EXPECT_THAT(result.output, HasSubstr(words));
  }
  EXPECT_EQ(Run("frobnicate").status, 2);
}

}  // namespace
}  // namespace opdock::testing
