// Writing tensors as text, and reading numbers from it.
#include "definitions.h"

namespace std_ops {

void RegisterStringsFormat(od::Plugin& plugin) {
  plugin.Op(
      "AsString(input: T) -> (output: string) {T: type in [real,complex,bool,variant,string]; "
      "precision: int = -1; scientific: bool = false; shortest: bool = false; width: int = -1; "
      "fill: string = ''}",
      {"Writes each element as text, in the manner of printf.", SameShape, NoGradient});
  plugin.Op(
      "StringFormat(inputs: T) -> (output: string) {T: list(type) >= 0; template: string = '%s'; "
      "placeholder: string = '%s'; summarize: int = 3}",
      {"Fills the placeholders of a template with summaries of tensors.", ScalarShape, NoGradient});
  plugin.Op(
      "StringToNumber(string_tensor: string) -> (output: out_type) "
      "{out_type: type in [float,double,int32,int64,uint32,uint64] = float}",
      {"Reads a number from each string.", SameShape, NoGradient});
}

}  // namespace std_ops
