// Lists of tensors. An op that changes a list does so in place when nothing else can see it, so a
// loop that fills one takes linear time.
#include "drivers/pieces.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using common::InputList, common::OutputListFor, common::ParseShape, common::RequireRows;
using common::ResolveShape;

// The list in input 0, which must be able to hold `element`.
List InputListFor(od::Call& call, od::Tensor element) {
  const List list = InputList(call, element.dtype());
  PartialShape shape = list.element_shape();
  Refine(shape, element.dims(), "an element of shape");
  return list;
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

// Sets the elements at `indices` to the rows of `tensor`. The list grows as needed.
void StoreRows(const List& list, od::Tensor tensor, std::span<const int64_t> indices) {
  const int64_t width = RowBytes(tensor);
  for (size_t i = 0; i < indices.size(); ++i) {
    std::copy_n(tensor.bytes() + i * width, width,
                list.Allocate(indices[i], tensor.dims().subspan(1)).mutable_bytes());
  }
}

void FromTensor(od::Call& call, od::Tensor tensor, od::Tensor element_shape) {
  const List list = OutputListFor(call, tensor, element_shape);
  StoreRows(list, tensor, Iota(call, tensor.dim(0)));
}

constexpr int64_t kNoEnd = std::numeric_limits<int32_t>::max();

// TensorListScatterV2 has a fourth input, the list's size or -1.
void Scatter(od::Call& call, od::Tensor tensor, od::Tensor indices, od::Tensor element_shape) {
  const List list = OutputListFor(call, tensor, element_shape);
  RequireDims(indices, tensor.dims().first(1), "indices");
  const int64_t size = call.input_count() > 3 ? OneIndex(call.input(3), "num_elements") : -1;
  od::Require(size >= -1, "num_elements ", size, " is below -1");
  list.Resize(std::max<int64_t>(size, 0));
  StoreRows(list, tensor, IndicesBelow(call, indices, size < 0 ? kNoEnd : size, "indices"));
}

void ScatterInto(od::Call& call, od::Tensor /*list*/, od::Tensor tensor, od::Tensor indices) {
  RequireRows(tensor, InputList(call, tensor.dtype()).element_shape());
  RequireDims(indices, tensor.dims().first(1), "indices");
  const std::span<const int64_t> places = IndicesBelow(call, indices, kNoEnd, "indices");
  StoreRows(EditList(call), tensor, places);
}

void Split(od::Call& call, od::Tensor tensor, od::Tensor element_shape, od::In<int64_t> lengths) {
  RequireLengths(tensor, lengths);
  const List list = List::New(call, tensor.dtype(), ParseShape(element_shape));
  const std::byte* next = tensor.bytes();
  for (int64_t i = 0; i < lengths.size(); ++i) {
    const od::MutableTensor element =
        list.Allocate(i, JoinDims(Sizes(lengths[i]), tensor.dims().subspan(1)));
    PartialShape shape = list.element_shape();
    Refine(shape, element.dims(), "an element of shape");
    std::copy_n(next, element.byte_size(), element.mutable_bytes());
    next += element.byte_size();
  }
  call.OutputHandle(0, list.record());
}

struct Gather : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor /*list*/, od::Tensor indices,
                  od::Tensor element_shape) const {
    const List list = InputList(call, dtype);
    const std::span<const int64_t> picks = IndicesBelow(call, indices, list.size(), "indices");
    const auto first = picks.empty() ? std::nullopt : list.Find(picks[0]);
    const od::MutableTensor output =
        call.Output(0, JoinDims(Sizes(picks.size()), first ? od::DimVector(first->dims())
                                                           : ResolveShape(list, element_shape)));
    for (size_t i = 0; i < picks.size(); ++i) CopyElement(list.Find(picks[i]), output, i);
  }
};

// TensorListConcatV2 has inputs for the element shape and for the lengths of unset elements.
class Concat : ListKernel {
 public:
  explicit Concat(const od::Node& node) : ListKernel(node) {
    if (node.Has("element_shape")) declared_ = ToPartial(node.ShapeAttr("element_shape"));
  }

  void operator()(od::Call& call) const {
    const List list = InputList(call, dtype);
    const bool has_inputs = call.input_count() > 1;
    PartialShape row;
    int64_t length = od::kUnknown;
    for (const PartialShape& shape :
         {list.element_shape(), has_inputs ? ParseShape(call.input(1)) : declared_}) {
      if (shape) length = std::max(length, Piece::Of(*shape, nullptr, row).rows);
    }
    if (length == od::kUnknown) length = CommonLength(list);
    const std::span<Piece> pieces = call.Scratch<Piece>(list.size());
    for (int64_t i = 0; i < list.size(); ++i) {
      const std::optional<od::Tensor> element = list.Find(i);
      const bool is_listed = has_inputs && i < call.input(2).size();
      pieces[i] = element ? Piece::Of(element->dims(), element->bytes(), row)
                          : Piece{is_listed ? call.input(2).Index(i) : length, nullptr};
    }
    OutputPieces(call, pieces, row);
  }

 private:
  // The first size of the elements that are set, if they agree in it.
  static int64_t CommonLength(const List& list) {
    int64_t length = od::kUnknown;
    for (int64_t i = 0; i < list.size(); ++i) {
      const std::optional<od::Tensor> element = list.Find(i);
      if (!element || element->rank() == 0) continue;
      if (length != od::kUnknown && length != element->dim(0)) return od::kUnknown;
      length = element->dim(0);
    }
    return length;
  }

  PartialShape declared_;
};

// Element `index` of a tensor of lists.
List ListAt(od::Call& call, od::Tensor lists, int64_t index, od_dtype dtype) {
  const od::Record record(call.raw(), Elements<od_record*>(lists)[index]);
  od::Require(
      record.raw() != nullptr && record.type() == kListType && List(record).dtype() == dtype,
      "element ", index, " is no list of ", od::NameOf(dtype));
  return List(record);
}

// A new list with the elements of `parts`.
List JoinLists(od::Call& call, std::initializer_list<List> parts) {
  PartialShape shape;
  for (const List& part : parts) {
    if (const PartialShape own = part.element_shape())
      Refine(shape, *own, "a list's element shape");
  }
  const List joined = List::New(call, parts.begin()->dtype(), shape);
  for (const List& part : parts) {
    const int64_t first = joined.size();
    joined.Resize(first + part.size());
    for (int64_t i = part.window_begin(); i < part.window_end(); ++i) {
      if (const auto element = part.Find(i)) joined.Store(first + i, *element);
    }
  }
  return joined;
}

struct ConcatLists : ListKernel {
  using ListKernel::ListKernel;
  void operator()(od::Call& call, od::Tensor a, od::Tensor b) const {
    RequireDims(b, a.dims(), "input_b");
    auto** joined = MutableElements<od_record*>(call.Output(0, a.dims()));
    for (int64_t i = 0; i < a.size(); ++i) {
      joined[i] =
          JoinLists(call, {ListAt(call, a, i, dtype), ListAt(call, b, i, dtype)}).record().raw();
    }
  }
};

void PushBackBatch(od::Call& call, od::Tensor lists, od::Tensor tensor) {
  RequireMinRank(tensor, 1, "tensor");
  RequireDims(lists, tensor.dims().first(1), "input_handles");
  auto** longer = MutableElements<od_record*>(call.Output(0, lists.dims()));
  const int64_t width = RowBytes(tensor);
  for (int64_t i = 0; i < lists.size(); ++i) {
    const List list = JoinLists(call, {ListAt(call, lists, i, tensor.dtype())});
    RequireRows(tensor, list.element_shape());
    std::copy_n(tensor.bytes() + i * width, width,
                list.Allocate(list.size(), tensor.dims().subspan(1)).mutable_bytes());
    longer[i] = list.record().raw();
  }
}

class Stack : ListKernel {
 public:
  explicit Stack(const od::Node& node) : ListKernel(node), size_(node.Int("num_elements")) {}

  void operator()(od::Call& call, od::Tensor /*list*/, od::Tensor element_shape) const {
    const List list = InputList(call, dtype);
    const od::MutableTensor output =
        call.Output(0, common::StackedShape(list, element_shape, size_));
    // Unset elements of no size need no work, however many there are.
    const int64_t begin = output.size() == 0 ? list.window_begin() : 0;
    const int64_t end = output.size() == 0 ? list.window_end() : list.size();
    for (int64_t i = begin; i < end; ++i) CopyElement(list.Find(i), output, i);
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
  OutputVector(call, 0, *shape);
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

void RegisterContainersTensorLists(od::Plugin& plugin) {
  plugin.Kernel<Empty>("EmptyTensorList");
  plugin.Kernel<Reserve>("TensorListReserve");
  plugin.Kernel<FromTensor>("TensorListFromTensor");
  plugin.Kernel<Scatter>("TensorListScatter");
  plugin.Kernel<Scatter>("TensorListScatterV2");
  plugin.Kernel<ScatterInto>("TensorListScatterIntoExistingList");
  plugin.Kernel<Split>("TensorListSplit");
  plugin.Kernel<Gather>("TensorListGather");
  plugin.Kernel<Concat>("TensorListConcat");
  plugin.Kernel<Concat>("TensorListConcatV2");
  plugin.Kernel<ConcatLists>("TensorListConcatLists");
  plugin.Kernel<PushBackBatch>("TensorListPushBackBatch");
  plugin.Kernel<Stack>("TensorListStack");

  // These only pass elements on, and so serve lists on every device.
  constexpr od::Residence kCarriesList{.carried_inputs = od::Args(0)};
  plugin.Kernel<Length>("TensorListLength", {}, kCarriesList);
  plugin.Kernel<ElementShape>("TensorListElementShape", {}, kCarriesList);
  plugin.Kernel<PopBack>("TensorListPopBack", {}, kCarriesList);
  plugin.Kernel<GetItem>("TensorListGetItem", {}, kCarriesList);
  plugin.Kernel<Resize>("TensorListResize", {}, kCarriesList);
  plugin.Kernel<PushBack>("TensorListPushBack", {}, {.carried_inputs = od::Args(0, 1)});
  plugin.Kernel<SetItem>("TensorListSetItem", {}, {.carried_inputs = od::Args(0, 2)});
}

}  // namespace portable
