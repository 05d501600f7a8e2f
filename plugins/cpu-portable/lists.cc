// Lists of tensors. An op that changes a list does so in place when nothing else can see it, so a
// loop that fills one takes linear time.
#include "drivers/variant.h"
#include "families.h"

namespace portable {
namespace {

PartialShape ParseShape(od::Tensor element_shape) {
  if (element_shape.rank() == 0 && element_shape.Index(0) == od::kUnknown) return std::nullopt;
  od::Require(element_shape.rank() == 1, "element_shape must be a vector, or the scalar -1");
  od::DimVector sizes = element_shape.Indices();
  od::Require(std::ranges::all_of(sizes, [](int64_t size) { return size >= od::kUnknown; }),
              "element_shape ", od::Dims(sizes), " has a size below -1");
  return sizes;
}

bool IsKnown(const PartialShape& shape) {
  return shape && std::ranges::count(*shape, od::kUnknown) == 0;
}

// The one shape of a list's elements. Those that are set fill in what is not declared.
od::DimVector ResolveShape(const List& list, od::Tensor element_shape) {
  PartialShape shape = list.element_shape();
  if (const PartialShape given = ParseShape(element_shape)) Refine(shape, *given, "element_shape");
  for (int64_t i = 0; i < list.size() && !IsKnown(shape); ++i) {
    if (const auto element = list.Find(i)) Refine(shape, element->dims(), "an element of shape");
  }
  if (!shape || !IsKnown(shape)) {
    od::Fail(OD_INVALID_ARGUMENT, "no element is set, so element_shape must give every size");
  }
  return *shape;
}

List InputList(od::Call& call) { return List(InputVariant(call, kListType)); }

List InputList(od::Call& call, od_dtype dtype) {
  const List list = InputList(call);
  od::Require(list.dtype() == dtype, "the list holds ", od::NameOf(list.dtype()), ", not ",
              od::NameOf(dtype));
  return list;
}

// The list in input 0, which must be able to hold `element`.
List InputListFor(od::Call& call, od::Tensor element) {
  const List list = InputList(call, element.dtype());
  PartialShape shape = list.element_shape();
  Refine(shape, element.dims(), "an element of shape");
  return list;
}

// Makes output 0 the list of input 0, and returns it to be changed.
List EditList(od::Call& call) {
  od_record* raw = nullptr;
  od::Check(od::Host().edit_variant(call.raw(), 0, &raw));
  const od::Record record(call.raw(), raw);
  call.OutputHandle(0, record);
  return List(record);
}

void OutputElement(od::Call& call, int output, const List& list, int64_t index,
                   od::Tensor element_shape) {
  if (const auto element = list.Find(index)) return call.Share(output, *element);
  ZeroOutput(call, output, ResolveShape(list, element_shape));
}

void RequireIndex(bool is_valid, int64_t index, const List& list) {
  od::Require(is_valid, "index ", index, " is outside a list of ", list.size(), " elements");
}

int32_t SizeArgument(od::In<int32_t> size, std::string_view what) {
  od::Require(size.Scalar(what) >= 0, what, " ", size[0], " is negative");
  return size[0];
}

struct ListKernel {
  explicit ListKernel(const od::Node& node) : dtype(node.Type("element_dtype")) {}
  od_dtype dtype;
};

struct Empty : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor element_shape, od::In<int32_t> max_size) const {
    const int32_t limit = max_size.Scalar("max_num_elements");
    call.OutputHandle(0, List::New(call, dtype, ParseShape(element_shape), limit).record());
  }
};

struct Reserve : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor element_shape, od::In<int32_t> size) const {
    const List list = List::New(call, dtype, ParseShape(element_shape));
    list.Resize(SizeArgument(size, "num_elements"));
    call.OutputHandle(0, list.record());
  }
};

void FromTensor(od::Call& call, od::Tensor tensor, od::Tensor element_shape) {
  RequireMinRank(tensor, 1, "tensor");
  PartialShape shape = ParseShape(element_shape);
  const List list = List::New(call, tensor.dtype(), shape);
  const od::Dims dims = tensor.dims().subspan(1);
  Refine(shape, dims, "the tensor's slices of shape");
  list.Resize(tensor.dim(0));
  for (int64_t i = 0; i < tensor.dim(0); ++i) {
    const od::MutableTensor element = list.Allocate(i, dims);
    const size_t bytes = element.byte_size();
    std::copy_n(tensor.bytes() + i * bytes, bytes, element.mutable_bytes());
  }
  call.OutputHandle(0, list.record());
}

class Stack : ListKernel {
 public:
  explicit Stack(const od::Node& node) : ListKernel(node), size_(node.Int("num_elements")) {}

  void operator()(od::Call& call, od::Tensor /*list*/, od::Tensor element_shape) const {
    const List list = InputList(call, dtype);
    od::Require(size_ == od::kUnknown || size_ == list.size(), "num_elements is ", size_,
                ", but the list has ", list.size());
    const od::DimVector element_dims = ResolveShape(list, element_shape);
    od::DimVector dims = {list.size()};
    dims.append(element_dims);
    const od::MutableTensor output = call.Output(0, dims);
    for (int64_t i = 0; i < list.size(); ++i) {
      const int64_t bytes = output.size() / list.size() * ElementSize(output);
      std::byte* row = output.mutable_bytes() + i * bytes;
      if (const auto element = list.Find(i)) {
        RequireDims(*element, element_dims, "each element");
        std::copy_n(element->bytes(), bytes, row);
      } else {
        ZeroBytes(call, row, bytes);
      }
    }
  }

 private:
  int64_t size_;
};

void Length(od::Call& call) {
  const int64_t size = InputList(call).size();
  OutputIndices(call, 0, {}, {&size, 1});
}

void ElementShape(od::Call& call) {
  const PartialShape shape = InputList(call).element_shape();
  if (!shape) return OutputIndices(call, 0, {}, {&od::kUnknown, 1});
  const int64_t rank = std::ssize(*shape);
  OutputIndices(call, 0, {&rank, 1}, *shape);
}

void PushBack(od::Call& call, od::Tensor /*list*/, od::Tensor element) {
  const List list = InputListFor(call, element);
  od::Require(list.max_size() == List::kNoLimit || list.size() < list.max_size(),
              "the list is full: its max_num_elements is ", list.max_size());
  EditList(call).Store(list.size(), element);
}

struct PopBack : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor /*list*/, od::Tensor element_shape) const {
    const List list = InputList(call, dtype);
    const int64_t last = list.size() - 1;
    od::Require(last >= 0, "the list is empty");
    OutputElement(call, 1, list, last, element_shape);
    EditList(call).Resize(last);
  }
};

struct GetItem : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor /*list*/, od::In<int32_t> index,
                  od::Tensor element_shape) const {
    const List list = InputList(call, dtype);
    const int64_t at = index.Scalar("index");
    RequireIndex(at >= 0 && at < list.size(), at, list);
    OutputElement(call, 0, list, at, element_shape);
  }
};

class SetItem {
 public:
  explicit SetItem(const od::Node& node) : may_grow_(node.Bool("resize_if_index_out_of_bounds")) {}

  void operator()(od::Call& call, od::Tensor /*list*/, od::In<int32_t> index,
                  od::Tensor element) const {
    const List list = InputListFor(call, element);
    const int64_t at = index.Scalar("index");
    RequireIndex(at >= 0 && (may_grow_ || at < list.size()), at, list);
    EditList(call).Store(at, element);
  }

 private:
  bool may_grow_;
};

void Resize(od::Call& call, od::Tensor /*list*/, od::In<int32_t> size) {
  InputList(call);
  EditList(call).Resize(SizeArgument(size, "size"));
}

}  // namespace

void RegisterLists(od::Plugin& plugin) {
  plugin.Kernel<Empty>("EmptyTensorList");
  plugin.Kernel<Reserve>("TensorListReserve");
  plugin.Kernel<FromTensor>("TensorListFromTensor");
  plugin.Kernel<Stack>("TensorListStack");
  plugin.Kernel<Length>("TensorListLength");
  plugin.Kernel<ElementShape>("TensorListElementShape");
  plugin.Kernel<PushBack>("TensorListPushBack");
  plugin.Kernel<PopBack>("TensorListPopBack");
  plugin.Kernel<GetItem>("TensorListGetItem");
  plugin.Kernel<SetItem>("TensorListSetItem");
  plugin.Kernel<Resize>("TensorListResize");
}

}  // namespace portable
