// Strings to code points and back, in any encoding.
#include "definitions.h"

namespace std_ops {
namespace {

void DecodedShapes(Inference& node) {
  node.Set(0, {AddSizes(ElementCount(node.shape(0)), 1)});
  for (int i = 1; i < node.output_count(); ++i) node.Set(i, {kUnknown});
}

void EncodedShape(Inference& node) {
  node.Set(0, {std::max(Length(node.shape(1), "input_splits") - 1, kUnknown)});
}

}  // namespace

void RegisterStringsUnicode(od::Plugin& plugin) {
  plugin.Op(
      "UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32) "
      "{input_encoding: string; errors: string in ['strict','replace','ignore'] = 'replace'; "
      "replacement_char: int = 65533; replace_control_characters: bool = false; "
      "Tsplits: type in [int32,int64] = int64}",
      {"The code points of each string, as a ragged tensor.", DecodedShapes, NoGradient});
  plugin.Op(
      "UnicodeDecodeWithOffsets(input: string) -> (row_splits: Tsplits, char_values: int32, "
      "char_to_byte_starts: int64) {input_encoding: string; "
      "errors: string in ['strict','replace','ignore'] = 'replace'; "
      "replacement_char: int = 65533; replace_control_characters: bool = false; "
      "Tsplits: type in [int32,int64] = int64}",
      {"UnicodeDecode, and where each character starts.", DecodedShapes, NoGradient});
  plugin.Op(
      "UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string) "
      "{errors: string in ['ignore','replace','strict'] = 'replace'; "
      "output_encoding: string in ['UTF-8','UTF-16-BE','UTF-32-BE']; "
      "replacement_char: int = 65533; Tsplits: type in [int32,int64] = int64}",
      {"A string for each ragged row of code points.", EncodedShape, NoGradient});
  plugin.Op(
      "UnicodeTranscode(input: string) -> (output: string) {input_encoding: string; "
      "output_encoding: string in ['UTF-8','UTF-16-BE','UTF-32-BE']; "
      "errors: string in ['strict','replace','ignore'] = 'replace'; "
      "replacement_char: int = 65533; replace_control_characters: bool = false}",
      {"Each string in another encoding.", SameShape, NoGradient});
}

}  // namespace std_ops
