// Tensors to and from the bytes of a TensorProto.
#include "definitions.h"

namespace std_ops {

void RegisterParsingTensors(od::Plugin& plugin) {
  plugin.Op("SerializeTensor(tensor: T) -> (serialized: string) {T: type}",
            {"A tensor as a serialized TensorProto.", ScalarShape, NoGradient});
  plugin.Op("ParseTensor(serialized: string) -> (output: out_type) {out_type: type}",
            {"The tensor in a serialized TensorProto.", nullptr, NoGradient});
}

}  // namespace std_ops
