// The characters of strings: their case, their number and their ranges.
#include "definitions.h"

namespace std_ops {
namespace {

void SubstringShape(Inference& node) {
  node.Set(0, Broadcast(node.shape(0), MergeInputs(node, 1, 3)));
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
}

}  // namespace std_ops
