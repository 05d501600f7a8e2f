// Regular expressions, in RE2's syntax.
#include "definitions.h"

namespace std_ops {

void RegisterStringsRegex(od::Plugin& plugin) {
  plugin.Op("StaticRegexFullMatch(input: string) -> (output: bool) {pattern: string}",
            {"Whether the whole of each string matches a regular expression.", SameShape});
  plugin.Op("RegexFullMatch(input: string, pattern: string) -> (output: bool)",
            {"StaticRegexFullMatch, with the pattern as an input.", SameShape, NoGradient});
  plugin.Op(
      "RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string) "
      "{replace_global: bool = true}",
      {"StaticRegexReplace, with the pattern and the rewrite as inputs.", SameShape, NoGradient});
  plugin.Op(
      "StaticRegexReplace(input: string) -> (output: string) {pattern: string; rewrite: string; "
      "replace_global: bool = true}",
      {"Replaces the matches of a regular expression, in RE2's syntax.", SameShape, NoGradient});
}

}  // namespace std_ops
