// TensorArrays, in which version-1 loops keep their inputs and outputs.
//
// An element is written once. It stays until the array ends, whatever clear_after_read says. A
// gradient array starts as zeros wherever its forward array is written, and adds up its writes.
#include "drivers/combine.h"
#include "drivers/pieces.h"
#include "drivers/rows.h"
#include "state/families.h"

namespace portable {
namespace {

constexpr const char* kRecordType = "tensor array";

// The record's places.
constexpr int64_t kName = 0;          // before V3: the strings that serve as a handle
constexpr int64_t kElementShape = 1;  // empty if the rank is unknown
constexpr int64_t kNextGradient = 2;  // a chain of gradient arrays, each named for its source
constexpr int64_t kFirstElement = 3;

struct State {
  od_dtype dtype;
  bool grows;
  bool has_one_shape;
  bool adds_writes;
  bool is_open;
};

// Before V3 a handle is a pair of strings, of which the second names a record of the session.
od::Record FindRecord(od::Call& call) {
  if (call.input(0).dtype() != OD_STRING) return call.Handle(0, kRecordType);
  RequireDims(call.input(0), Sizes(2), "the handle");
  return call.Open(kRecordType, "", std::string(Elements<od::String>(call.input(0))[1].view()));
}

// Outputs the handle of an array of the session, as a ref or as its name.
void OutputNamedHandle(od::Call& call, od::Record record, bool as_ref) {
  od::Out<od::String>(as_ref ? record.Allocate(kName, OD_STRING, Sizes(2))
                             : call.Output(0, Sizes(2)))[1] = record.name();
  if (as_ref) call.OutputHandle(0, record);
}

class Array {
 public:
  // The record must be locked.
  explicit Array(od::Record record) : record_(record) {
    const auto* state = record.FindState<State>();
    od::Require(state != nullptr && state->is_open, "array '", record.name(), "' is closed");
    state_ = *state;
  }
  static Array Reset(od::Record record, State state, const PartialShape& shape, int64_t size) {
    record.Resize(0);
    record.Resize(kFirstElement + size);
    record.WriteState<State>() = state;
    const Array array(record);
    if (shape) array.Declare(*shape);
    return array;
  }
  // The array of input 0, which must hold `dtype` unless that is OD_NO_DTYPE.
  static Array Lock(od::Call& call, od::Access access, od_dtype dtype = OD_NO_DTYPE) {
    const od::Record record = FindRecord(call);
    call.Lock(record, access);
    const Array array(record);
    od::Require(dtype == OD_NO_DTYPE || dtype == array.dtype(), "the array holds ",
                od::NameOf(array.dtype()), ", not ", od::NameOf(dtype));
    return array;
  }

  od::Record record() const { return record_; }
  od_dtype dtype() const { return state_.dtype; }
  int64_t size() const { return record_.size() - kFirstElement; }
  PartialShape element_shape() const {
    const std::optional<od::Tensor> shape = record_.Find(kElementShape);
    return shape ? PartialShape(shape->Indices()) : std::nullopt;
  }

  // Nothing stands for zeros.
  std::optional<od::Tensor> Find(int64_t index) const {
    RequireIndex(index >= 0 && index < size(), index);
    return record_.Find(kFirstElement + index);
  }
  // The shape of an element that was never written, of which `hint` may tell more.
  od::DimVector ShapeOfZeros(const PartialShape& hint) const {
    PartialShape shape = element_shape();
    if (hint) Refine(shape, *hint, "element_shape");
    if (!shape || std::ranges::count(*shape, od::kUnknown) > 0) {
      od::Fail(OD_INVALID_ARGUMENT, "an element of '", record_.name(),
               "' was never written, and element_shape does not give every size");
    }
    return *shape;
  }

  // To call before a Write or a Copy.
  void CheckWrite(int64_t index, od::Dims dims) const {
    RequireIndex(index >= 0 && (state_.grows || index < size()), index);
    if (const PartialShape shape = element_shape()) {
      od::Require(Fits(dims, *shape), "an element of shape ", dims,
                  " does not fit the array's element shape, ", *shape);
    }
    if (const auto old = record_.Find(kFirstElement + index)) {
      od::Require(state_.adds_writes, "element ", index, " was already written");
      RequireDims(*old, dims, "the gradient so far");
    }
  }
  void Write(int64_t index, od::Tensor value) const {
    if (record_.Find(kFirstElement + index)) return Copy(index, value.dims(), value.bytes());
    Learn(value.dims());
    record_.Store(kFirstElement + index, value);
  }
  void Copy(int64_t index, od::Dims dims, const std::byte* elements) const {
    const bool adds = state_.adds_writes && record_.Find(kFirstElement + index);
    Learn(dims);
    const od::MutableTensor element =
        adds ? record_.Write(kFirstElement + index) : Allocate(index, dims);
    const RowCombiner combine(adds ? Combiner::kAdd : Combiner::kReplace, dtype(), element.size());
    combine(element.mutable_bytes(), elements);
  }
  od::MutableTensor Allocate(int64_t index, od::Dims dims) const {
    return record_.Allocate(kFirstElement + index, dtype(), dims);
  }

 private:
  void RequireIndex(bool is_valid, int64_t index) const {
    od::Require(is_valid, "index ", index, " is outside an array of ", size(), " elements");
  }
  void Declare(od::Dims dims) const {
    const od::Out<int64_t> shape = record_.Allocate(kElementShape, OD_INT64, Sizes(dims.size()));
    std::ranges::copy(dims, shape.begin());
  }
  void Learn(od::Dims dims) const {
    if (!state_.has_one_shape) return;
    if (const PartialShape shape = element_shape(); !shape || !od::SameDims(*shape, dims))
      Declare(dims);
  }

  od::Record record_;
  State state_{};
};

class Create {
 public:
  explicit Create(const od::Node& node)
      : state_{node.Type("dtype"), node.Bool("dynamic_size"),
               node.Has("identical_element_shapes") && node.Bool("identical_element_shapes"), false,
               true},
        shape_(ToPartial(node.ShapeAttr("element_shape"))),
        is_named_(node.op() != "TensorArrayV3"),
        is_ref_(node.output(0).is_ref()),
        name_(node.name()) {
    // Concurrent runs have different instances, and so different arrays.
    if (is_named_) name_ += od::Text("#", reinterpret_cast<uintptr_t>(this));
  }

  void operator()(od::Call& call, od::Tensor size) const {
    const int64_t count = CountArgument(size, "size");
    const od::Record record =
        call.Open(kRecordType, "", name_, is_named_ ? OD_LIFETIME_SESSION : OD_LIFETIME_HANDLES);
    if (is_named_) call.Lock(record, od::Access::kWrite);
    Array::Reset(record, state_, shape_, count);
    if (is_named_) return OutputNamedHandle(call, record, is_ref_);
    call.OutputHandle(0, record);
    call.Output<float>(1, {})[0] = 0;
  }

 private:
  State state_;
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
    const od::Record forward = FindRecord(call);
    const std::string name = od::Text(forward.name(), "/", source_);
    if (handle.dtype() == OD_STRING) {
      const od::Record named = call.Open(kRecordType, "", name);
      call.Lock(std::array{forward, named}, od::Access::kWrite);
      if (!Find(call, forward, name)) Start(call, Array(forward), named);
      return OutputNamedHandle(call, named, is_ref_);
    }
    call.Lock(forward, od::Access::kWrite);
    std::optional<od::Record> gradient = Find(call, forward, name);
    if (!gradient) {
      gradient = call.Open(kRecordType, "", name, OD_LIFETIME_HANDLES);
      Start(call, Array(forward), *gradient);
    }
    call.OutputHandle(0, *gradient);
    call.Share(1, flow);
  }

 private:
  static std::optional<od::Record> Find(od::Call& call, od::Record array, std::string_view name) {
    while (const std::optional<od::Tensor> next = array.Find(kNextGradient)) {
      array = {call.raw(), *Elements<od_record*>(*next)};
      if (array.name() == name) return array;
    }
    return std::nullopt;
  }

  // TensorArrayGradWithShape has a third input, the sizes that precede each element's.
  static void Start(od::Call& call, const Array& forward, od::Record record) {
    const od::DimVector front =
        call.input_count() > 2 ? ShapeArgument(call.input(2), "shape_to_prepend") : od::DimVector();
    PartialShape shape = forward.element_shape();
    if (shape) shape = JoinDims(front, *shape);
    const Array gradient =
        Array::Reset(record, {forward.dtype(), false, false, true, true}, shape, forward.size());
    for (int64_t i = 0; i < forward.size(); ++i) {
      if (const auto element = forward.Find(i)) {
        const od::MutableTensor zeros = gradient.Allocate(i, JoinDims(front, element->dims()));
        ZeroBytes(call, zeros.mutable_bytes(), zeros.size() * ElementSize(zeros));
      }
    }
    if (const auto others = forward.record().Find(kNextGradient))
      record.Store(kNextGradient, *others);
    *MutableElements<od_record*>(forward.record().Allocate(kNextGradient, OD_RESOURCE, {})) =
        record.raw();
  }

  std::string source_;
  bool is_ref_;
};

void OutputFlow(od::Call& call) { call.Share(0, call.input(call.input_count() - 1)); }

void Write(od::Call& call, od::Tensor /*handle*/, od::In<int32_t> index, od::Tensor value) {
  const Array array = Array::Lock(call, od::Access::kWrite, value.dtype());
  array.CheckWrite(index.Scalar("index"), value.dims());
  array.Write(index[0], value);
  OutputFlow(call);
}

void ScatterRows(od::Call& call, std::span<const int64_t> indices, od::Tensor value) {
  const Array array = Array::Lock(call, od::Access::kWrite, value.dtype());
  const od::Dims row = value.dims().subspan(1);
  for (const int64_t index : indices) array.CheckWrite(index, row);
  const int64_t width = RowBytes(value);
  for (size_t i = 0; i < indices.size(); ++i)
    array.Copy(indices[i], row, value.bytes() + i * width);
  OutputFlow(call);
}

void Scatter(od::Call& call, od::Tensor /*handle*/, od::Tensor indices, od::Tensor value) {
  RequireMinRank(value, 1, "value");
  RequireDims(indices, value.dims().first(1), "indices");
  ScatterRows(call, AllIndices(call, indices), value);
}

void Unpack(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  RequireMinRank(value, 1, "value");
  ScatterRows(call, Iota(call, value.dim(0)), value);
}

void Split(od::Call& call, od::Tensor /*handle*/, od::Tensor value, od::In<int64_t> lengths) {
  RequireLengths(value, lengths);
  const Array array = Array::Lock(call, od::Access::kWrite, value.dtype());
  const auto dims = [&](int64_t i) { return JoinDims(Sizes(lengths[i]), value.dims().subspan(1)); };
  for (int64_t i = 0; i < lengths.size(); ++i) array.CheckWrite(i, dims(i));
  const std::byte* next = value.bytes();
  for (int64_t i = 0; i < lengths.size(); ++i) {
    array.Copy(i, dims(i), next);
    next += lengths[i] * RowBytes(value);
  }
  OutputFlow(call);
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
    const Array array = Array::Lock(call, od::Access::kRead, dtype);
    if (const auto element = array.Find(index.Scalar("index"))) return call.Share(0, *element);
    ZeroOutput(call, 0, array.ShapeOfZeros(hint));
  }
};

// TensorArrayPack has no indices, and takes every element.
struct Gather : Reader {
  using Reader::Reader;
  void operator()(od::Call& call) const {
    const Array array = Array::Lock(call, od::Access::kRead, dtype);
    const bool packs = call.input_count() == 2;
    if (!packs) call.input(1).RequireRank(1, "indices");
    const std::span<const int64_t> indices =
        packs ? Iota(call, array.size()) : AllIndices(call, call.input(1));
    const auto first = indices.empty() ? std::nullopt : array.Find(indices[0]);
    const od::DimVector row = first ? od::DimVector(first->dims()) : array.ShapeOfZeros(hint);
    const od::MutableTensor output = call.Output(0, JoinDims(Sizes(indices.size()), row));
    for (size_t i = 0; i < indices.size(); ++i) CopyElement(array.Find(indices[i]), output, i);
  }
};

struct Concat : Reader {
  using Reader::Reader;
  void operator()(od::Call& call) const {
    const Array array = Array::Lock(call, od::Access::kRead, dtype);
    const std::span<Piece> pieces = call.Scratch<Piece>(array.size());
    PartialShape row = hint;
    for (int64_t i = 0; i < array.size(); ++i) {
      const std::optional<od::Tensor> element = array.Find(i);
      pieces[i] = element ? Piece::Of(element->dims(), element->bytes(), row)
                          : Piece::Of(array.ShapeOfZeros({}), nullptr, row);
    }
    OutputPieces(call, pieces, row);
  }
};

void Size(od::Call& call) {
  OutputIndices(call, 0, {}, Sizes(Array::Lock(call, od::Access::kRead).size()));
}

void Close(od::Call& call) {
  const od::Record record = FindRecord(call);
  call.Lock(record, od::Access::kWrite);
  record.Resize(kFirstElement);
  record.WriteState<State>().is_open = false;
}

}  // namespace

void RegisterTensorArrays(od::Plugin& plugin) {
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
