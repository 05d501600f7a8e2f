// Writing the file saved_model.pb.
#pragma once

#include <opdock/model.h>

#include "formats/model_file.h"

namespace opdock::internal {

// It takes the form of TensorFlow 1, a graph with a saver, which every loader reads.
struct SavedModelContents {
  struct Variable {
    Output handle;
    Output value;
  };

  GraphDefinition graph;
  std::vector<std::string> tags;
  // Of these, only the names, dtypes and shapes are used.
  std::map<std::string, ModelSignature> signatures;
  std::vector<Variable> variables;
  std::vector<ModelDefinition::Asset> assets;
  std::string init_op;  // empty if there is none
  ModelDefinition::Saver saver;
};

std::string SerializeSavedModel(const SavedModelContents& contents);

}  // namespace opdock::internal
