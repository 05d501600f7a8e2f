// The characters of strings: their case, their number, their ranges and their code points.
#include "definitions.h"

namespace std_ops {
namespace {

void SubstringShape(Inference& node) {
  node.Set(0, Broadcast(node.shape(0), MergeInputs(node, 1, 3)));
}

void DecodedShapes(Inference& node) {
  node.Set(0, {AddSizes(ElementCount(node.shape(0)), 1)});
  for (int i = 1; i < node.output_count(); ++i) node.Set(i, {kUnknown});
}

void EncodedShape(Inference& node) {
  node.Set(0, {std::max(Length(node.shape(1), "input_splits") - 1, kUnknown)});
}

}  // namespace

void RegisterStringsCharacters(od::Plugin& plugin) {
  plugin.Op("StringLower(input: string) -> (output: string) {encoding: string = ''}",
            {"Turns capitals into small letters: ASCII, or with utf-8 one character for one.",
             SameShape, NoGradient});
  plugin.Op("StringUpper(input: string) -> (output: string) {encoding: string = ''}",
            {"Turns small letters into capitals: ASCII, or with utf-8 one character for one.",
             SameShape, NoGradient});
  plugin.Op("StringStrip(input: string) -> (output: string)",
            {"Removes the spaces around each string.", SameShape, NoGradient});
  plugin.Op(
      "StringLength(input: string) -> (output: int32) "
      "{unit: string in ['BYTE','UTF8_CHAR'] = 'BYTE'}",
      {"The length of each string.", SameShape, NoGradient});
  plugin.Op(
      "Substr(input: string, pos: T, len: T) -> (output: string) {T: type in [int32,int64]; "
      "unit: string in ['BYTE','UTF8_CHAR'] = 'BYTE'}",
      {"A part of each string. A negative position counts from the end.", SubstringShape,
       NoGradient});

  plugin.Op(
      "UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32) "
      "{input_encoding: string; errors: string in ['strict','replace','ignore'] = 'replace'; "
      "replacement_char: int = 65533; replace_control_characters: bool = false; "
      "Tsplits: type in [int32,int64] = int64}",
      {"The code points of each UTF-8 string, as a ragged tensor.", DecodedShapes, NoGradient});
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
      {"A UTF-8 string for each ragged row of code points.", EncodedShape, NoGradient});
}

}  // namespace std_ops
