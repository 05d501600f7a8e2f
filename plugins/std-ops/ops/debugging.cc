// Ops that check or show what passes through a graph.
#include "definitions.h"

namespace std_ops {
namespace {

void CheckGradient(Gradient& g) {
  g.Set(0, Apply(std::string(g.op()).c_str(), {g.dy()},
                 {{"message", od::Text("the gradient at ", g.Str("message"))}}));
}

}  // namespace

void RegisterDebugging(od::Plugin& plugin) {
  plugin.Op("Assert(condition: bool, data: T) -> () {T: list(type) >= 1; summarize: int = 3}",
            {"Fails the run, and shows data, unless the condition holds.", nullptr, NoGradient,
             OD_OP_STATEFUL});
  plugin.Op(
      "Print(input: T, data: U) -> (output: T) {T: type; U: list(type) >= 0; "
      "message: string = ''; first_n: int = -1; summarize: int = 3}",
      {"Passes its input on, and prints data to standard error.", ForwardShape, IdentityGradient,
       OD_OP_STATEFUL});
  plugin.Op("PrintV2(input: string) -> () {output_stream: string = 'stderr'; end: string = '\n'}",
            {.summary = "Prints a string to standard output or standard error.",
             .flags = OD_OP_STATEFUL});
  plugin.Op("CheckNumerics(tensor: T) -> (output: T) {T: type in [floats]; message: string}",
            {"Passes on a tensor, or fails if it holds an infinity or NaN.", SameShape,
             CheckGradient, OD_OP_STATEFUL});
  plugin.Op("CheckNumericsV2(tensor: T) -> (output: T) {T: type in [floats]; message: string}",
            {"The same as CheckNumerics.", SameShape, CheckGradient, OD_OP_STATEFUL});
}

}  // namespace std_ops
