// What an op's definition says stays text in the generated files.
#include "generator.h"

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::HasSubstr;

std::vector<generator::Builder> AwkwardOp() {
  return {generator::Builder(
      {.signature = Signature::Parse("3d(class: float, scope: float) -> (new: float, 2nd: float) "
                                     "{options: int; text: string = '\"`\\\n\x01"
                                     "a'; rate: float = nan}"),
       .summary = "One.\n#error <b>[two](x) \\"})};
}

TEST(Generator, WritesCodeThatCompiles) {
  const TempFolder folder;
  const std::string header = generator::Header(AwkwardOp());
  EXPECT_THAT(header, HasSubstr(R"("\042`\134\n\001a")"));
  std::filesystem::create_directory(folder.path() / "opdock");
  folder.Write("opdock/ops.h", header);
  const std::filesystem::path source = folder.Write(
      "ops.cc", generator::Source(AwkwardOp()) + "auto* declared = &opdock::ops::x3d;\n");
  std::string command = "c++ -std=c++20 -fsyntax-only -Werror -Wcomment " + source.string();
  for (const char* part :
       {"frontends/cpp/include", "frontends/cpp/src", "host/include", "plugin-api/include"})
    command += std::string(" -I '" OPDOCK_SOURCE_DIR "/") + part + "'";
  const ProcessResult result = Shell(command + " -I " + folder.path().string());
  EXPECT_EQ(result.status, 0) << result.output;
}

TEST(Generator, WritesNoMarkup) {
  const std::string page = generator::Reference(AwkwardOp());
  EXPECT_THAT(page, HasSubstr(R"(One.\n\#error \<b>[two\](x) \134)"));
  EXPECT_THAT(page, HasSubstr(R"(`text: string = '"\140\134\n\001a'`)"));
}

}  // namespace
}  // namespace opdock::testing
