// Between a tensor and a list of its rows. The ops that only pass elements on need no kernel here.
#include "drivers/copy.h"
#include "drivers/lists.h"

namespace gpu {
namespace {

void FromTensor(od::Call& call, od::Tensor tensor, od::Tensor element_shape) {
  const List list = common::OutputListFor(call, tensor, element_shape);
  const std::span<Piece> pieces = call.Scratch<Piece>(tensor.dim(0));
  for (int64_t i = 0; i < tensor.dim(0); ++i) {
    const od::Tensor element = call.Temporary(tensor.dtype(), tensor.dims().subspan(1));
    list.Store(i, element);
    pieces[i] = {Address(element), element.size()};
  }
  CopyPieces(call, Direction::kCut, pieces, tensor, 1);
}

class Stack {
 public:
  explicit Stack(const od::Node& node)
      : dtype_(node.Type("element_dtype")), size_(node.Int("num_elements")) {}

  void operator()(od::Call& call, od::Tensor /*list*/, od::Tensor element_shape) const {
    const List list = common::InputList(call, dtype_);
    const od::Tensor whole = call.Output(0, common::StackedShape(list, element_shape, size_));
    const od::Dims row = whole.dims().subspan(1);
    for (int64_t i = list.window_begin(); i < list.window_end(); ++i) {
      if (const auto element = list.Find(i)) RequireDims(*element, row, "each element");
    }
    if (whole.size() == 0) return;
    const std::span<Piece> pieces = call.Scratch<Piece>(list.size());
    for (int64_t i = 0; i < list.size(); ++i) {
      const std::optional<od::Tensor> element = list.Find(i);
      pieces[i] = {element ? Address(OnDevice(call, *element)) : nullptr, od::Product(row)};
    }
    CopyPieces(call, Direction::kJoin, pieces, whole, 1);
  }

 private:
  od_dtype dtype_;
  int64_t size_;
};

}  // namespace

void RegisterContainers(od::Plugin& plugin, const Settings& /*settings*/) {
  constexpr od_constraint kElements = od::Where("element_dtype", od::kFloats);
  plugin.Kernel<FromTensor>("TensorListFromTensor", {kElements}, OnGpu(od::Args(1)));
  plugin.Kernel<Stack>("TensorListStack", {kElements}, OnGpu(od::Args(1)));
}

}  // namespace gpu
