// Encodings within strings: base64, raw numbers and CSV.
#include "definitions.h"

namespace std_ops {
namespace {

void RawShape(Inference& node) {
  const int64_t bytes =
      node.input_count() > 1 ? SizeFromValue(node.input(1), "fixed_length") : kUnknown;
  const auto size = static_cast<int64_t>(od::SizeOf(node.Type("out_type")));
  node.Set(0, Join(node.shape(0), {bytes == kUnknown ? kUnknown : bytes / size}));
}

void ColumnShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(0));
}

}  // namespace

void RegisterParsingEncodings(od::Plugin& plugin) {
  plugin.Op("EncodeBase64(input: string) -> (output: string) {pad: bool = false}",
            {"Encodes each string as base64 that is safe in URLs.", SameShape, NoGradient});
  plugin.Op("DecodeBase64(input: string) -> (output: string)",
            {"The inverse of EncodeBase64.", SameShape, NoGradient});
  plugin.Op("DecodeJSONExample(json_examples: string) -> (binary_examples: string)",
            {"Turns Example messages from protobuf's JSON form into the binary one.", SameShape,
             NoGradient});
  plugin.Op(
      "DecodeRaw(bytes: string) -> (output: out_type) "
      "{out_type: type in [floats,signed,complex,uint16,uint8,bool]; little_endian: bool = true}",
      {"Reads the bytes of equally long strings as numbers.", RawShape, NoGradient});
  plugin.Op(
      "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type) "
      "{out_type: type in [floats,signed,uint16,uint8]; little_endian: bool = true}",
      {"DecodeRaw, of strings cut or padded to one length.", RawShape, NoGradient});
  plugin.Op(
      "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE) "
      "{OUT_TYPE: list(type) in [float,double,int32,int64,string] >= 1; "
      "field_delim: string = ','; use_quote_delim: bool = true; na_value: string = ''; "
      "select_cols: list(int) = []}",
      {"One tensor for each column of some lines of CSV.", ColumnShapes, NoGradient});
}

}  // namespace std_ops
