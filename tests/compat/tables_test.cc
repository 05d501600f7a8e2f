// The dense hash tables that a release saved. It stored their entries alone, without free buckets.

#include "support/support.h"

namespace opdock::testing {
namespace {

struct SavedTable {
  std::string name;
  Tensor empty_key;
  Tensor deleted_key;
  Tensor keys;
  Tensor values;
  Tensor no_value;
};

void ExpectRestored(const SavedTable& saved) {
  SCOPED_TRACE(saved.name);
  Graph graph(Portable());
  const Output table =
      graph.Add("MutableDenseHashTableV2",
                {graph.Constant(saved.empty_key), graph.Constant(saved.deleted_key)},
                {{"value_dtype", saved.values.dtype()}, {"value_shape", saved.no_value.shape()}});
  const Operation read = graph.Add(
      "RestoreV2",
      {graph.Constant(Tensor::Strings({}, {OPDOCK_SOURCE_DIR "/tests/compat/v0.1/tables/dense"})),
       graph.Constant(Tensor::Strings({2}, {saved.name + "-keys", saved.name + "-values"})),
       graph.Constant(Tensor::Strings({2}, {"", ""}))},
      {{"dtypes", std::vector{saved.keys.dtype(), saved.values.dtype()}}});
  const Operation restore =
      graph.Add("LookupTableImportV2", {table, read.output(0), read.output(1)});
  const Output size = graph.Add("LookupTableSizeV2", {table});
  const Output found = graph.Add(
      "LookupTableFindV2", {table, graph.Constant(saved.keys), graph.Constant(saved.no_value)});

  Session session(graph);
  session.Run({}, {}, {restore});
  EXPECT_EQ(session.Run({}, {size})[0].scalar<int64_t>(), saved.keys.dims()[0]);
  EXPECT_TRUE(Same(session.Run({}, {found})[0], saved.values));
}

TEST(Release01, ItsDenseTablesAreRestored) {
  ExpectRestored({"numbers", Tensor::Scalar<int64_t>(-1), Tensor::Scalar<int64_t>(-2),
                  Tensor::Of<int64_t>({4}, {11, 3, 7, 0}), Tensor::Of<float>({4}, {1, 2, 3, 4}),
                  Tensor::Scalar(-1.0F)});
  ExpectRestored({"words", Tensor::Strings({}, {""}), Tensor::Strings({}, {"-"}),
                  Tensor::Strings({3}, {"one", "two", "three"}),
                  Tensor::Of<int64_t>({3, 2}, {1, 10, 2, 20, 3, 30}),
                  Tensor::Of<int64_t>({2}, {0, 0})});
  ExpectRestored({"pairs", Tensor::Of<int64_t>({2}, {0, 0}), Tensor::Of<int64_t>({2}, {-1, -1}),
                  Tensor::Of<int64_t>({2, 2}, {1, 2, 2, 1}), Tensor::Of<float>({2}, {5, 6}),
                  Tensor::Scalar(-1.0F)});
}

}  // namespace
}  // namespace opdock::testing
