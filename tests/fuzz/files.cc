// The small files that people write.

#include "io/npy.h"
#include "targets.h"

namespace opdock::fuzz {

void ConfigFile(std::string_view input) { Config::FromFile(Folder().Write("config.toml", input)); }

void Npy(std::string_view input) {
  const Tensor tensor = io::ParseNpy(input);
  const ::testing::AssertionResult same =
      testing::Same(io::ParseNpy(io::FormatNpy(tensor)), tensor);
  if (!same) throw Error(Code::kInternal, same.message());
}

// The file, and four letters that choose its dtypes and columns.
void Vocabulary(std::string_view input) {
  const std::vector<std::string> parts = PartsOf(input, 2);
  const auto choice = [&](size_t at, int count) {
    return at < parts[1].size() ? (parts[1][at] & 0xf) % count : 0;
  };
  constexpr std::array kKeys = {DType::kString, DType::kInt64, DType::kInt32};
  constexpr std::array kValues = {DType::kInt64, DType::kString, DType::kFloat32, DType::kFloat64,
                                  DType::kInt32};
  Graph graph(Confined());
  const Output table =
      graph.Add("HashTableV2", {},
                {{"key_dtype", kKeys.at(choice(0, 3))}, {"value_dtype", kValues.at(choice(1, 5))}});
  const Output file =
      graph.Constant(Tensor::Scalar(Folder().Write("words.txt", parts[0]).string()));
  Session session(graph);
  session.Run({}, {},
              {graph.Add("InitializeTableFromTextFileV2", {table, file},
                         {{"key_index", choice(2, 5) - 2}, {"value_index", choice(3, 5) - 2}})});
  session.Run({}, {graph.Add("LookupTableSizeV2", {table})});
}

}  // namespace opdock::fuzz
