// Lookup tables. A table's handle is a ref in an op's first version, and else a resource.
#include "definitions.h"

namespace std_ops {
namespace {

// A handle holds the shape of one value, if keys are scalars.
void HandleShape(Inference& node) {
  if (!node.op().ends_with("V2") && !node.op().starts_with("Anonymous")) return node.Set(0, {2});
  const Shape value = node.Has("value_shape") ? node.ShapeAttr("value_shape") : Shape::Scalar();
  const bool has_scalar_keys = node.input_count() == 0 || node.shape(0).rank() == 0;
  node.SetHandle(0, node.Type("value_dtype"), has_scalar_keys ? value : Shape());
}

void FindShape(Inference& node) {
  if (node.input(0).held_dtype() == OD_NO_DTYPE) return;
  node.Set(0, Join(node.shape(1), node.input(0).held_shape()));
}

void DefineKind(od::Plugin& plugin, std::string_view name, const char* more, const char* summary) {
  const bool is_dense = name == "MutableDenseHashTable";
  const char* keys = is_dense ? "(empty_key: key_dtype, deleted_key: key_dtype)" : "()";
  const char* sharing =
      "container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false; ";
  const std::string attrs = od::Text("key_dtype: type; value_dtype: type", more, "}");
  const uint32_t flags = is_dense ? uint32_t{OD_OP_STATEFUL} : OD_OP_STATEFUL | OD_OP_HANDLE;
  plugin.Op(od::Text(name, "V2", keys, " -> (table_handle: resource) {", sharing, attrs),
            {summary, HandleShape, NoGradient, flags});
  plugin.Op(od::Text(name, is_dense ? "(empty_key: key_dtype)" : "()",
                     " -> (table_handle: ref string) {", sharing, attrs),
            {od::Text("An older form of ", name, "V2.").c_str(), HandleShape, NoGradient, flags});
  plugin.Op(od::Text("Anonymous", name, keys, " -> (table_handle: resource) {", attrs),
            {od::Text("A new ", name, "V2 that ends with its last handle.").c_str(), HandleShape,
             NoGradient, OD_OP_STATEFUL});
}

void RemappingShape(Inference& node) {
  RequireScalar(node.shape(0), "new_vocab_file");
  RequireScalar(node.shape(1), "old_vocab_file");
  node.Set(0, {node.Int("num_new_vocab")});
  node.Set(1, Shape::Scalar());
}

}  // namespace

void RegisterLookupTables(od::Plugin& plugin) {
  DefineKind(plugin, "HashTable", "", "A table that is filled once, and then only read.");
  DefineKind(plugin, "MutableHashTable", "", "A table of scalars that may change.");
  DefineKind(plugin, "MutableHashTableOfTensors", "; value_shape: shape = []",
             "A table of vectors that may change.");
  DefineKind(plugin, "MutableDenseHashTable",
             "; value_shape: shape = []; initial_num_buckets: int = 131072; "
             "max_load_factor: float = 0.8",
             "A table that may change, whose keys may be vectors.");

  const auto define = [&](const char* name, const char* rest, od::OpOptions options) {
    plugin.Op(od::Text(name, "V2(table_handle: resource", rest), options);
    const std::string older = od::Text("An older form of ", name, "V2.");
    options.summary = older.c_str();
    plugin.Op(od::Text(name, "(table_handle: ref string", rest), options);
  };
  const char* const entries = ", keys: Tin, values: Tout) -> () {Tin: type; Tout: type}";
  define("InitializeTable", ", keys: Tkey, values: Tval) -> () {Tkey: type; Tval: type}",
         {.summary = "Fills a table with keys and values.", .flags = kWrites});
  define("InitializeTableFromTextFile",
         ", filename: string) -> () {key_index: int >= -2; value_index: int >= -2; "
         "vocab_size: int >= -1 = -1; delimiter: string = '\t'; offset: int = 0}",
         {.summary = "Fills a table from columns of a file; -1 is the line's number, -2 the line.",
          .flags = kWrites});
  define("LookupTableFind",
         ", keys: Tin, default_value: Tout) -> (values: Tout) {Tin: type; Tout: type}",
         {"The value of each key, or the default.", FindShape, NoGradient, OD_OP_STATEFUL});
  define("LookupTableInsert", entries,
         {.summary = "Adds entries to a table, or replaces their values.", .flags = kWrites});
  define("LookupTableImport", entries,
         {.summary = "Replaces all entries of a table.", .flags = kWrites});
  define("LookupTableExport", ") -> (keys: Tkeys, values: Tvalues) {Tkeys: type; Tvalues: type}",
         {"A table's entries in order of insertion, or all buckets of a dense table.", nullptr,
          NoGradient, OD_OP_STATEFUL});
  define("LookupTableSize", ") -> (size: int64)",
         {"The number of a table's entries.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op("LookupTableRemoveV2(table_handle: resource, keys: Tin) -> () {Tin: type}",
            {.summary = "Removes keys from a table.", .flags = kWrites});

  plugin.Op(
      "GenerateVocabRemapping(new_vocab_file: string, old_vocab_file: string) "
      "-> (remapping: int64, num_present: int32) "
      "{new_vocab_offset: int >= 0; num_new_vocab: int >= 0; old_vocab_size: int >= -1 = -1}",
      {"For each token of a new vocabulary file, its line in an old one, or -1.", RemappingShape,
       NoGradient, OD_OP_STATEFUL});
}

}  // namespace std_ops
