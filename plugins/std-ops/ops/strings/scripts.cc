// The script of a code point, such as Latin or Han.
#include "definitions.h"

namespace std_ops {

void RegisterStringsScripts(od::Plugin& plugin) {
  plugin.Op("UnicodeScript(input: int32) -> (output: int32)",
            {"The script of each code point, by ICU's numbers, or -1 for no code point.", SameShape,
             NoGradient});
}

}  // namespace std_ops
