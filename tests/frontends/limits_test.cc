// Small models that ask for too much, each run by the real program under a cap on memory and time.

#include <sys/stat.h>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::HasSubstr;

std::string Repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

std::string Filled(std::string text, const std::string& key, const std::string& value) {
  for (size_t at = 0; (at = text.find(key, at)) != std::string::npos; at += value.size()) {
    text.replace(at, key.size(), value);
  }
  return text;
}

// `text` for each level, with THIS and NEXT replaced by its number and the next one.
std::string Levels(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    all += Filled(Filled(text, "THIS", std::to_string(i)), "NEXT", std::to_string(i + 1));
  }
  return all;
}

std::string Constant(const std::string& name, const std::string& dtype, const std::string& rest) {
  return "node { name: '" + name + "' op: 'Const' attr { key: 'dtype' value { type: " + dtype +
         " } } attr { key: 'value' value { tensor { dtype: " + dtype + " " + rest + " } } } }";
}

// A function from the float x to the output y of `result`.
std::string Function(const std::string& name, const std::string& body, const std::string& result,
                     const std::string& attrs = "") {
  return "function { signature { name: '" + name +
         "' input_arg { name: 'x' type: DT_FLOAT } output_arg { name: 'y' type: DT_FLOAT } " +
         attrs + " } " + body + " ret { key: 'y' value: '" + result + "' } }";
}

std::string CallOfF0(const std::string& functions, const std::string& attrs = "") {
  return "library {" + functions + "}" +
         Constant("x", "DT_FLOAT", "tensor_shape { dim { size: 1 } }") +
         "node { name: 'y' op: 'F0' input: 'x' " + attrs + " }";
}

class Limits : public ::testing::Test {
 protected:
  // What `opdock run` says as it refuses the model.
  std::string RefusalOfFile(const std::filesystem::path& model) const {
#ifdef OPDOCK_SANITIZED
    const std::string caps = "ulimit -t 300;";  // a sanitizer reserves terabytes of addresses
#else
    const std::string caps = "ulimit -t 10; ulimit -v 524288;";
#endif
    const ProcessResult result =
        Shell(caps + " timeout 600 '" OPDOCK_BUILD_DIR "/bin/opdock' run --fetch y --config " +
              config_.string() + " " + model.string());
    EXPECT_EQ(result.status, 1) << result.output;
    return result.output;
  }
  std::string RefusalOf(const std::string& graph) const {
    return RefusalOfFile(folder_.Write("model.pbtxt", graph));
  }

  TempFolder folder_;
  // Far above the cap, so that a refusal must come before the allocation.
  std::filesystem::path config_ = folder_.Write("c.toml", "threads = 1\nmemory_limit = '64 GiB'");
};

TEST_F(Limits, OnFiles) {
  std::filesystem::resize_file(folder_.Write("huge.pb", "\n"), uintmax_t{1} << 40U);
  EXPECT_THAT(RefusalOfFile(folder_.path() / "huge.pb"), HasSubstr("limit of 2 GiB"));
  ASSERT_EQ(mkfifo((folder_.path() / "saved_model.pb").c_str(), 0600), 0);
  EXPECT_THAT(RefusalOfFile(folder_.path()), HasSubstr("no regular file"));
  EXPECT_THAT(RefusalOf("\xff\xfen"), HasSubstr("Save it as UTF-8"));
}

TEST_F(Limits, OnTensors) {
  const std::string gigabytes = "tensor_shape { dim { size: 1000000000 } }";
  EXPECT_THAT(RefusalOf(Levels(Constant("cTHIS", "DT_FLOAT", gigabytes), 1000)),
              HasSubstr("the constants need"));
  EXPECT_THAT(RefusalOf(Constant("y", "DT_STRING",
                                 gigabytes + "string_val: '" + Repeated("a", 1000) + "'")),
              HasSubstr("the constants need"));
  EXPECT_THAT(RefusalOf(Constant("y", "DT_FLOAT",
                                 "tensor_shape {" + Repeated("dim { size: 1 }", 255) + "}")),
              HasSubstr("limit of 254"));
  EXPECT_THAT(
      RefusalOf(Constant("shape", "DT_INT32", "tensor_shape { dim { size: 2 } } int_val: 1000000") +
                "node { name: 'y' op: 'Fill' input: ['shape', 'one'] attr { key: 'T' value { type: "
                "DT_FLOAT } } }" +
                Constant("one", "DT_FLOAT", "float_val: 1")),
      HasSubstr("cannot allocate 4000000000000 bytes"));
  EXPECT_THAT(
      RefusalOf(
          Constant("x", "DT_FLOAT", "") +
          "node { name: 'y' op: 'Unpack' input: 'x' attr { key: 'T' value { type: DT_FLOAT } }"
          "attr { key: 'num' value { i: 2000000000 } } }"),
      HasSubstr("from 0 to 1048576"));
}

TEST_F(Limits, OnNesting) {
  EXPECT_THAT(RefusalOf("node { name: 'y' " + Repeated("attr { key: 'f' value { func { ", 50'000)),
              HasSubstr("too deep"));
  EXPECT_THAT(RefusalOf("node { name: 'y' " + Repeated("unknown { ", 50'000)),
              HasSubstr("too deep"));
  EXPECT_THAT(
      RefusalOf(CallOfF0(Function("F0", "node_def { name: 'a' op: 'F0' input: 'x' }", "a:y:0"))),
      HasSubstr("calls nest deeper than the limit of 100"));
  EXPECT_THAT(
      RefusalOf(
          Constant("e0", "DT_FLOAT", "") +
          Levels("node { name: 'eNEXT' op: 'Enter' input: 'eTHIS' attr { key: 'T' value { type: "
                 "DT_FLOAT } }"
                 "attr { key: 'frame_name' value { s: 'loop' } } }",
                 200) +
          "node { name: 'y' op: 'Exit' input: 'e200' attr { key: 'T' value { type: DT_FLOAT } } }"),
      HasSubstr("loops nest deeper than the limit of 100"));
}

TEST_F(Limits, OnCallsThatDouble) {
  const std::string last = Function("F60", "", "x");
  const std::string twice =
      "node_def { name: 'a' op: 'FNEXT' input: 'x' }"
      "node_def { name: 'b' op: 'FNEXT' input: 'a:y:0' }";
  EXPECT_THAT(RefusalOf(CallOfF0(Levels(Function("FTHIS", twice, "b:y:0"), 60) + last)),
              HasSubstr("limit of 2000000 nodes"));

  // No two calls get arguments of one shape.
  const auto packed = [](const std::string& name, int count) {
    return "node_def { name: '" + name + "s' op: 'Pack' " + Repeated("input: 'x' ", count) +
           "attr { key: 'T' value { type: DT_FLOAT } } attr { key: 'N' value { i: " +
           std::to_string(count) + " } } } node_def { name: '" + name + "' op: 'FNEXT' input: '" +
           name + "s:output:0' }";
  };
  EXPECT_THAT(RefusalOf(CallOfF0(
                  Levels(Function("FTHIS", packed("a", 1) + packed("b", 2), "b:y:0"), 60) + last)),
              HasSubstr("limit of 20000 distinct calls"));

  const std::string passes_twice =
      "node_def { name: 'a' op: 'FNEXT' input: 'x' attr { key: 'f' value { func { name: 'G' "
      "attr { key: 'p' value { placeholder: 'f' } } attr { key: 'q' value { placeholder: 'f' } } } "
      "} } }";
  EXPECT_THAT(
      RefusalOf(CallOfF0(
          Levels(Function("FTHIS", passes_twice, "a:y:0", "attr { name: 'f' type: 'func' }"), 60) +
              last,
          "attr { key: 'f' value { func { name: 'G' } } }")),
      HasSubstr("limit of 16 MiB"));
}

}  // namespace
}  // namespace opdock::testing
