// A small SavedModel, in the text format.
#pragma once

#include <fstream>

#include "support/support.h"

namespace opdock::testing {

// Its signatures: serving_default gives y = w * x, with w = 3; train adds 1 to w; asset gives the
// path that the init op was fed.
inline void WriteSavedModel(const std::filesystem::path& folder) {
  Graph graph(Portable());
  const auto make = [&](const char* op, DType dtype, const Shape& shape,
                        const char* name) -> Output {
    return graph.Add(op, {}, {{"dtype", dtype}, {"shape", shape}}, name);
  };
  const Output w = make("VariableV2", DType::kFloat32, {}, "w");
  graph.Add("Mul", {w, make("Placeholder", DType::kFloat32, {Shape::kUnknown}, "x_in")}, {},
            "product");
  graph.Add("AssignAdd", {w, graph.Constant(Tensor::Scalar(1.0F))}, {}, "step");
  graph.Add("Assign",
            {make("VariableV2", DType::kString, {}, "path"),
             make("Placeholder", DType::kString, {}, "asset")},
            {}, "init");
  const std::vector<Output> entry = {make("Placeholder", DType::kString, {}, "prefix"),
                                     graph.Constant(Tensor::Strings({1}, {"w"})),
                                     graph.Constant(Tensor::Strings({1}, {""}))};
  const Operation save = graph.Add("SaveV2", {entry[0], entry[1], entry[2], w}, {}, "save");
  graph.Add("Assign",
            {w, graph.Add("RestoreV2", entry, {{"dtypes", std::vector{DType::kFloat32}}})}, {},
            "restore");

  std::filesystem::create_directories(folder / "variables");
  Session(graph).Run({{entry[0], Tensor::Scalar((folder / "variables/variables").string())},
                      {w, Tensor::Scalar(3.0F)}},
                     {}, {save});
  std::ofstream(folder / "saved_model.pbtxt")
      << "meta_graphs { graph_def {" << graph.Export(GraphFormat::kText) << R"(}
    meta_info_def { tags: "serve" tensorflow_version: "2.19.1" }
    saver_def { filename_tensor_name: "prefix:0" save_tensor_name: "save" restore_op_name: "restore" }
    asset_file_def { tensor_info { name: "asset:0" } filename: "words.txt" }
    signature_def { key: "__saved_model_init_op" value {
      outputs { key: "__saved_model_init_op" value { name: "init" } } } }
    signature_def { key: "serving_default" value {
      inputs { key: "x" value { name: "x_in:0" dtype: DT_FLOAT } }
      outputs { key: "y" value { name: "product:0" } } } }
    signature_def { key: "train" value { outputs { key: "w" value { name: "step:0" } } } }
    signature_def { key: "asset" value { outputs { key: "path" value { name: "path:0" } } } } })";
}

}  // namespace opdock::testing
