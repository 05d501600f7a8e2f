// Tensors to and from the bytes of a TensorProto.
#include "drivers/tensor_proto.h"

namespace portable {
namespace {

void SerializeTensor(od::Call& call, od::Tensor tensor) {
  OutputStrings(call, {}, [&](int64_t /*only*/, Chars& text) {
    AppendTensorProto(text, tensor, StringForm::kFields);
  });
}

class ParseTensor {
 public:
  explicit ParseTensor(const od::Node& node) : dtype_(node.Type("out_type")) {}

  void operator()(od::Call& call, Strings serialized) const {
    const TensorProto proto(serialized.Scalar("serialized"), dtype_);
    proto.CopyTo(call, call.Output(0, proto.dims()));
  }

 private:
  od_dtype dtype_;
};

}  // namespace

void RegisterParsingTensors(od::Plugin& plugin) {
  plugin.Kernel<SerializeTensor>("SerializeTensor");
  plugin.Kernel<ParseTensor>("ParseTensor");
}

}  // namespace portable
