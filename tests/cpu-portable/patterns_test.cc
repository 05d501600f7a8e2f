// Matching strings against patterns.
#include "table.h"

namespace opdock::testing {
namespace {

TEST(Patterns, MatchWholeStrings) {
  const char* op = "StaticRegexFullMatch";
  ExpectResults({
      {op, {"string[4] s3://a s3:// /s3://a ''"}, {"bool[4] 1 1 0 0"}, {{"pattern", "^s3://.*"}}},
      {op, {"string[4] ab aaéb b abc"}, {"bool[4] 1 1 0 0"}, {{"pattern", "a*.b$"}}},
      {op, {"string[2] '' a"}, {"bool[2] 1 0"}, {{"pattern", ""}}},
  });
}

TEST(Patterns, OtherSyntaxIsDeclined) {
  for (const char* pattern : {"a|b", "[ab]", "\\d", "*a", "a*?"}) {
    ExpectRefusals({{"StaticRegexFullMatch",
                     {"string a"},
                     "only plain characters",
                     {{"pattern", pattern}},
                     Code::kUnimplemented}});
  }
}

}  // namespace
}  // namespace opdock::testing
