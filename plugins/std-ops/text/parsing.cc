// Converting, matching and decoding strings, and parsing Examples.
#include "expressions.h"
#include "text/families.h"

namespace std_ops {
namespace {

void SubstringShape(Inference& node) {
  node.Set(0, Broadcast(node.shape(0), MergeInputs(node, 1, 3)));
}

void FingerprintShape(Inference& node) {
  node.Set(0, {WithRankAtLeast(node.shape(0), 1, "data").dim(0), 8});
}

void DecodedShapes(Inference& node) {
  node.Set(0, {AddSizes(ElementCount(node.shape(0)), 1)});
  for (int i = 1; i < node.output_count(); ++i) node.Set(i, {kUnknown});
}

void EncodedShape(Inference& node) {
  node.Set(0, {std::max(Length(node.shape(1), "input_splits") - 1, kUnknown)});
}

void RawShape(Inference& node) {
  const int64_t bytes =
      node.input_count() > 1 ? SizeFromValue(node.input(1), "fixed_length") : kUnknown;
  const auto size = static_cast<int64_t>(od::SizeOf(node.Type("out_type")));
  node.Set(0, Join(node.shape(0), {bytes == kUnknown ? kUnknown : bytes / size}));
}

void ColumnShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(0));
}

// Describes the outputs for one section of the messages from `output` on, and returns the next.
// The kernels rely on the check that the attributes agree on each count.
int SectionShapes(const Inference& node, const std::string& prefix, int output) {
  const bool is_list = prefix == "feature_list_";
  const auto count = [&](const std::string& name) -> int64_t {
    const od_attr* attr = node.Find(name);
    return attr == nullptr      ? kUnknown
           : attr->is_list != 0 ? static_cast<int64_t>(attr->count)
                                : node.Int(name);
  };
  const auto agreed = [&](std::initializer_list<std::string> names) {
    int64_t merged = kUnknown;
    for (const std::string& name : names)
      merged = MergeSizes(merged, count(name),
                          od::Text("the counts that ", *names.begin(), " and ", name, " give"));
    return std::max<int64_t>(merged, 0);
  };
  const int64_t sparse = agreed({prefix + "sparse_types", "N" + prefix + "sparse", "num_sparse"});
  const int64_t dense = agreed({prefix + "dense_shapes", "N" + prefix + "dense",
                                "T" + prefix + "dense", prefix + "dense_types"});
  const int64_t ragged = agreed({prefix + "ragged_value_types", prefix + "ragged_split_types"});
  const Shape batch =
      node.op().ends_with("V2")
          ? node.shape(0)
          : WithRank(node.shape(0), node.op().starts_with("ParseSingle") ? 0 : 1, "serialized");
  const Shape steps = is_list ? Join(batch, {kUnknown}) : batch;
  const int64_t rank = AddSizes(steps.rank(), 1);
  const auto repeat = [&](int64_t times, const Shape& shape) {
    while (times-- > 0) node.Set(output++, shape);
  };
  repeat(sparse, {kUnknown, rank});
  repeat(sparse, {kUnknown});
  repeat(sparse, {rank});
  for (const od_shape shape : node.Shapes(prefix + "dense_shapes"))
    repeat(1, Join(steps, Shape(shape)));
  if (is_list && node.op() != "ParseSingleSequenceExample") repeat(dense, batch);
  repeat(ragged * (is_list ? 3 : 2), {kUnknown});
  return output;
}

void ExampleShapes(Inference& node) { SectionShapes(node, "", 0); }
void SequenceShapes(Inference& node) {
  SectionShapes(node, "feature_list_", SectionShapes(node, "context_", 0));
}

}  // namespace

void DefineConversions(od::Plugin& plugin) {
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
  plugin.Op("StringToHashBucket(string_tensor: string) -> (output: int64) {num_buckets: int >= 1}",
            {"Each string's MurmurHash, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op(
      "StringToHashBucketStrong(input: string) -> (output: int64) {num_buckets: int >= 1; "
      "key: list(int)}",
      {"Each string's SipHash under a key, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op("Fingerprint(data: T, method: string) -> (fingerprint: uint8) {T: type}",
            {"Eight bytes of FarmHash for each row.", FingerprintShape, NoGradient});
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

void DefineParsers(od::Plugin& plugin) {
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
  plugin.Op("EncodeBase64(input: string) -> (output: string) {pad: bool = false}",
            {"Encodes each string as base64 that is safe in URLs.", SameShape, NoGradient});
  plugin.Op("DecodeBase64(input: string) -> (output: string)",
            {"The inverse of EncodeBase64.", SameShape, NoGradient});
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
  plugin.Op(
      "ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string, "
      "dense_keys: Ndense*string, dense_defaults: Tdense) -> (sparse_indices: Nsparse*int64, "
      "sparse_values: sparse_types, sparse_shapes: Nsparse*int64, dense_values: Tdense) "
      "{Nsparse: int >= 0; Ndense: int >= 0; sparse_types: list(type) "
      "in [float,int64,string] >= 0; Tdense: list(type) in [float,int64,string] >= 0; "
      "dense_shapes: list(shape) >= 0}",
      {"An older form of ParseExampleV2.", ExampleShapes, NoGradient});
  plugin.Op(
      "ParseExampleV2(serialized: string, names: string, sparse_keys: string, "
      "dense_keys: string, ragged_keys: string, dense_defaults: Tdense) "
      "-> (sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
      "sparse_shapes: num_sparse*int64, dense_values: Tdense, ragged_values: ragged_value_types, "
      "ragged_row_splits: ragged_split_types) {Tdense: list(type) in [float,int64,string] >= 0; "
      "num_sparse: int >= 0; sparse_types: list(type) in [float,int64,string] >= 0; "
      "ragged_value_types: list(type) in [float,int64,string] >= 0; "
      "ragged_split_types: list(type) in [int32,int64] >= 0; dense_shapes: list(shape) >= 0}",
      {"Reads features of Example messages into sparse, dense and ragged tensors.", ExampleShapes,
       NoGradient});
  plugin.Op(
      "ParseSingleExample(serialized: string, dense_defaults: Tdense) "
      "-> (sparse_indices: num_sparse*int64, sparse_values: sparse_types, "
      "sparse_shapes: num_sparse*int64, dense_values: Tdense) {num_sparse: int >= 0; "
      "sparse_keys: list(string) >= 0; dense_keys: list(string) >= 0; sparse_types: list(type) "
      "in [float,int64,string] >= 0; Tdense: list(type) in [float,int64,string] >= 0; "
      "dense_shapes: list(shape) >= 0}",
      {"Reads features of one Example message.", ExampleShapes, NoGradient});
  plugin.Op(
      "ParseSequenceExample(serialized: string, debug_name: string, "
      "context_dense_defaults: Tcontext_dense) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types, "
      "feature_list_dense_lengths: Nfeature_list_dense*int64) "
      "{feature_list_dense_missing_assumed_empty: list(string) >= 0; "
      "context_sparse_keys: list(string) >= 0; context_dense_keys: list(string) >= 0; "
      "feature_list_sparse_keys: list(string) >= 0; feature_list_dense_keys: list(string) >= 0; "
      "Ncontext_sparse: int >= 0 = 0; Ncontext_dense: int >= 0 = 0; "
      "Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; "
      "context_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "Tcontext_dense: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_dense_types: list(type) in [float,int64,string] >= 0 = []; "
      "context_dense_shapes: list(shape) >= 0 = []; feature_list_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"An older form of ParseSequenceExampleV2.", SequenceShapes, NoGradient});
  plugin.Op(
      "ParseSequenceExampleV2(serialized: string, debug_name: string, "
      "context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, "
      "feature_list_sparse_keys: string, feature_list_dense_keys: string, "
      "feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, "
      "context_dense_defaults: Tcontext_dense) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "context_ragged_values: context_ragged_value_types, "
      "context_ragged_row_splits: context_ragged_split_types, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types, "
      "feature_list_dense_lengths: Nfeature_list_dense*int64, "
      "feature_list_ragged_values: feature_list_ragged_value_types, "
      "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
      "feature_list_ragged_inner_splits: feature_list_ragged_split_types) "
      "{Ncontext_sparse: int >= 0 = 0; Tcontext_dense: list(type) "
      "in [float,int64,string] >= 0 = []; context_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_ragged_value_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_ragged_split_types: list(type) "
      "in [int32,int64] >= 0 = []; context_dense_shapes: list(shape) >= 0 = []; "
      "Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; "
      "feature_list_dense_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_ragged_value_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_ragged_split_types: list(type) in [int32,int64] >= 0 = []; "
      "feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"Reads the context and the feature lists of SequenceExample messages.", SequenceShapes,
       NoGradient});
  plugin.Op(
      "ParseSingleSequenceExample(serialized: string, "
      "feature_list_dense_missing_assumed_empty: string, "
      "context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string, "
      "feature_list_sparse_keys: Nfeature_list_sparse*string, "
      "feature_list_dense_keys: Nfeature_list_dense*string, "
      "context_dense_defaults: Tcontext_dense, debug_name: string) "
      "-> (context_sparse_indices: Ncontext_sparse*int64, "
      "context_sparse_values: context_sparse_types, "
      "context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: Tcontext_dense, "
      "feature_list_sparse_indices: Nfeature_list_sparse*int64, "
      "feature_list_sparse_values: feature_list_sparse_types, "
      "feature_list_sparse_shapes: Nfeature_list_sparse*int64, "
      "feature_list_dense_values: feature_list_dense_types) {Ncontext_sparse: int >= 0 = 0; "
      "Ncontext_dense: int >= 0 = 0; Nfeature_list_sparse: int >= 0 = 0; "
      "Nfeature_list_dense: int >= 0 = 0; context_sparse_types: list(type) "
      "in [float,int64,string] >= 0 = []; Tcontext_dense: list(type) "
      "in [float,int64,string] >= 0 = []; feature_list_dense_types: list(type) "
      "in [float,int64,string] >= 0 = []; context_dense_shapes: list(shape) >= 0 = []; "
      "feature_list_sparse_types: list(type) in [float,int64,string] >= 0 = []; "
      "feature_list_dense_shapes: list(shape) >= 0 = []}",
      {"Reads the context and the feature lists of one SequenceExample message.", SequenceShapes,
       NoGradient});
}

}  // namespace std_ops
