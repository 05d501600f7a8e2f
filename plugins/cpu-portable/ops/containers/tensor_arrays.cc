// The ops on TensorArrays, in which version-1 loops keep their inputs and outputs.
//
// Before V3 a handle is a pair of strings, of which the second names a record of the run.
#include "drivers/rows.h"
#include "state/tensor_array.h"

namespace portable {
namespace {

od::Record OpenNamed(od::Call& call, const std::string& name) {
  return call.Open(kTensorArrayType, "", name, OD_LIFETIME_RUN);
}

// The record of input 0. Even a read may change it.
od::Record LockRecord(od::Call& call) {
  od::Record record;
  if (const od::Tensor handle = call.input(0); handle.dtype() == OD_STRING) {
    RequireDims(handle, Sizes(2), "the handle");
    record = OpenNamed(call, std::string(Elements<od::String>(handle)[1].view()));
  } else {
    record = call.Handle(0, kTensorArrayType);
  }
  call.Lock(record, od::Access::kWrite);
  return record;
}

// The array of input 0, which must hold `dtype` unless that is OD_NO_DTYPE.
TensorArray LockArray(od::Call& call, od_dtype dtype = OD_NO_DTYPE) {
  const TensorArray array(LockRecord(call));
  od::Require(dtype == OD_NO_DTYPE || dtype == array.dtype(), "the array holds ",
              od::NameOf(array.dtype()), ", not ", od::NameOf(dtype));
  return array;
}

// Outputs a handle from before V3, as a ref or as plain strings.
void OutputNamedHandle(od::Call& call, const TensorArray& array, bool as_ref) {
  if (as_ref) {
    array.AllocateName()[1] = array.record().name();
    call.OutputHandle(0, array.record());
  } else {
    call.Output<od::String>(0, Sizes(2))[1] = array.record().name();
  }
}

class Create {
 public:
  explicit Create(const od::Node& node)
      : spec_{.dtype = node.Type("dtype"),
              .grows = node.Bool("dynamic_size"),
              .clears_after_read = node.Bool("clear_after_read")},
        shape_(ToPartial(node.ShapeAttr("element_shape"))),
        is_named_(node.op() != "TensorArrayV3"),
        is_ref_(node.output(0).is_ref()),
        name_(node.name()) {
    if (!is_named_) spec_.has_one_shape = node.Bool("identical_element_shapes");
    if (is_named_ && od::Host().abi_version < OD_MAKE_ABI(1, 1))
      od::Decline("it needs a host of ABI 1.1 or later");
  }

  void operator()(od::Call& call, od::Tensor size) const {
    const int64_t count = CountArgument(size, "size");
    if (is_named_) {
      // A loop or a function may come here again, so each array of the run gets a number.
      const od::Record counter = call.Open("tensor array count", "", "", OD_LIFETIME_RUN);
      const int64_t number = counter.WriteState<int64_t>()++;
      const od::Record record = OpenNamed(call, od::Text(name_, "#", number));
      return OutputNamedHandle(call, TensorArray::Create(record, spec_, shape_, count), is_ref_);
    }
    const od::Record record = call.Open(kTensorArrayType, "", name_, OD_LIFETIME_HANDLES);
    TensorArray::Create(record, spec_, shape_, count);
    call.OutputHandle(0, record);
    call.Output<float>(1, {})[0] = 0;
  }

 private:
  TensorArray::Spec spec_;
  PartialShape shape_;
  bool is_named_;
  bool is_ref_;
  std::string name_;
};

class GradientArray {
 public:
  explicit GradientArray(const od::Node& node)
      : source_(node.Str("source")), is_ref_(node.output(0).is_ref()) {}

  void operator()(od::Call& call, od::Tensor handle, od::Tensor flow) const {
    const bool is_named = handle.dtype() == OD_STRING;
    const TensorArray forward = LockArray(call);
    const std::string name = od::Text(forward.record().name(), "/", source_);
    const std::optional<od::Record> found = forward.FindGradient(call, name);
    od::Record gradient;
    if (is_named) {
      gradient = OpenNamed(call, name);
    } else if (found) {
      gradient = *found;
    } else {
      gradient = call.Open(kTensorArrayType, "", name, OD_LIFETIME_HANDLES);
    }
    if (!found) {
      // TensorArrayGradWithShape has a third input, the sizes that precede each element's.
      od::DimVector front;
      if (call.input_count() > 2) front = ShapeArgument(call.input(2), "shape_to_prepend");
      forward.AddGradient(call, gradient, front);
    }
    if (is_named) return OutputNamedHandle(call, TensorArray(gradient), is_ref_);
    call.OutputHandle(0, gradient);
    call.Share(1, flow);
  }

 private:
  std::string source_;
  bool is_ref_;
};

void OutputFlow(od::Call& call) { call.Share(0, call.input(call.input_count() - 1)); }

void Write(od::Call& call, od::Tensor /*handle*/, od::In<int32_t> index, od::Tensor value) {
  const TensorArray array = LockArray(call, value.dtype());
  array.CheckWrite(index.Scalar("index"), value.dims());
  array.Write(call, index[0], value);
  OutputFlow(call);
}

void WriteRows(od::Call& call, const TensorArray& array, std::span<const int64_t> indices,
               od::Tensor value) {
  const od::Dims row = value.dims().subspan(1);
  for (const int64_t index : indices) array.CheckWrite(index, row);
  const int64_t width = RowBytes(value);
  for (size_t i = 0; i < indices.size(); ++i)
    array.Copy(call, indices[i], row, value.bytes() + i * width);
}

void Scatter(od::Call& call, od::Tensor /*handle*/, od::Tensor indices, od::Tensor value) {
  RequireMinRank(value, 1, "value");
  RequireDims(indices, value.dims().first(1), "indices");
  const TensorArray array = LockArray(call, value.dtype());
  const std::span<const int64_t> targets = AllIndices(call, indices);
  array.CheckRepeats(call, targets);
  WriteRows(call, array, targets, value);
  OutputFlow(call);
}

void Unpack(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  RequireMinRank(value, 1, "value");
  const TensorArray array = LockArray(call, value.dtype());
  WriteRows(call, array, Iota(call, value.dim(0)), value);
  array.SetSplitSize(value.dim(0));
  OutputFlow(call);
}

void Split(od::Call& call, od::Tensor /*handle*/, od::Tensor value, od::In<int64_t> lengths) {
  RequireLengths(value, lengths);
  const TensorArray array = LockArray(call, value.dtype());
  const auto dims = [&](int64_t i) { return JoinDims(Sizes(lengths[i]), value.dims().subspan(1)); };
  for (int64_t i = 0; i < lengths.size(); ++i) array.CheckWrite(i, dims(i));
  const std::byte* next = value.bytes();
  for (int64_t i = 0; i < lengths.size(); ++i) {
    array.Copy(call, i, dims(i), next);
    next += lengths[i] * RowBytes(value);
  }
  array.SetSplitSize(lengths.size());
  OutputFlow(call);
}

// Reads elements into the places of a record that lasts as long as the call. A cleared element must
// last that long too, since the output's strings point into it.
od::Record ReadElements(od::Call& call, const TensorArray& array,
                        std::span<const int64_t> indices) {
  const od::Record elements = call.Open("elements", "", "", OD_LIFETIME_HANDLES);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (const std::optional<od::Tensor> value = array.Find(indices[i])) elements.Store(i, *value);
    array.MarkRead(indices[i]);
  }
  return elements;
}

// The host does not refuse the strings of a call that changes a record, so this checks them against
// the memory limit. Repeated indices can make them far more than the array holds.
void RequireRoomForText(od::Call& call, od::In<od::String> strings) {
  size_t bytes = 0;
  for (const od::String text : strings) bytes += text.view().size();
  call.Scratch<char>(bytes);
}

struct Reader {
  explicit Reader(const od::Node& node) : dtype(node.Type("dtype")) {
    for (const char* name : {"element_shape", "element_shape_except0"}) {
      if (node.Has(name)) hint = ToPartial(node.ShapeAttr(name));
    }
  }

  od_dtype dtype;
  PartialShape hint;
};

struct Read : Reader {
  using Reader::Reader;
  void operator()(od::Call& call, od::Tensor /*handle*/, od::In<int32_t> index) const {
    const TensorArray array = LockArray(call, dtype);
    if (const std::optional<od::Tensor> element = array.Find(index.Scalar("index"))) {
      call.Share(0, *element);
      array.MarkRead(index[0]);
    } else {
      ZeroOutput(call, 0, array.ShapeOfZeros(hint));
    }
  }
};

// TensorArrayPack has no indices, and takes every element.
struct Gather : Reader {
  using Reader::Reader;
  void operator()(od::Call& call) const {
    const TensorArray array = LockArray(call, dtype);
    const bool packs = call.input_count() == 2;
    if (!packs) call.input(1).RequireRank(1, "indices");
    const std::span<const int64_t> indices =
        packs ? Iota(call, array.joined_size()) : AllIndices(call, call.input(1));
    const od::Record elements = ReadElements(call, array, indices);
    const std::optional<od::Tensor> first = elements.Find(0);
    const od::DimVector row = first ? od::DimVector(first->dims()) : array.ShapeOfZeros(hint);
    const od::MutableTensor output = call.Output(0, JoinDims(Sizes(indices.size()), row));
    for (int64_t i = 0; i < std::ssize(indices); ++i) CopyElement(elements.Find(i), output, i);
    if (dtype == OD_STRING) RequireRoomForText(call, output);
  }
};

struct Concat : Reader {
  using Reader::Reader;
  void operator()(od::Call& call) const {
    const TensorArray array = LockArray(call, dtype);
    const int64_t count = array.joined_size();
    const od::Record elements = ReadElements(call, array, Iota(call, count));
    const std::span<Piece> pieces = call.Scratch<Piece>(count);
    PartialShape row = hint;
    for (int64_t i = 0; i < count; ++i) {
      const std::optional<od::Tensor> element = elements.Find(i);
      pieces[i] = element ? Piece::Of(element->dims(), element->bytes(), row)
                          : Piece::Of(array.ShapeOfZeros({}), nullptr, row);
    }
    OutputPieces(call, pieces, row);
  }
};

void Size(od::Call& call) { OutputIndices(call, 0, {}, Sizes(LockArray(call).size())); }

void Close(od::Call& call) { TensorArray::Close(LockRecord(call)); }

}  // namespace

void RegisterContainersTensorArrays(od::Plugin& plugin) {
  for (const char* version : {"", "V2", "V3"}) {
    const auto name = [&](const char* verb) { return od::Text("TensorArray", verb, version); };
    plugin.Kernel<Create>(name("").c_str());
    plugin.Kernel<GradientArray>(name("Grad").c_str());
    plugin.Kernel<Write>(name("Write").c_str());
    plugin.Kernel<Scatter>(name("Scatter").c_str());
    plugin.Kernel<Split>(name("Split").c_str());
    plugin.Kernel<Read>(name("Read").c_str());
    plugin.Kernel<Gather>(name("Gather").c_str());
    plugin.Kernel<Concat>(name("Concat").c_str());
    plugin.Kernel<Size>(name("Size").c_str());
    plugin.Kernel<Close>(name("Close").c_str());
  }
  plugin.Kernel<GradientArray>("TensorArrayGradWithShape");
  plugin.Kernel<Gather>("TensorArrayPack");
  plugin.Kernel<Unpack>("TensorArrayUnpack");
}

}  // namespace portable
