#include "drivers/variant_math.h"

#include "drivers/combine.h"
#include "drivers/tensor_map.h"

namespace portable {
namespace {

void RequireOptional(od::Record variant) {
  od::Require(variant.type() == kOptionalType, "variants of type '", variant.type(),
              "' have no zeros and no sums");
}

// The depth of the variants within one at `depth`. A loop can nest them without end, and a few may
// share their parts so as to stand for very many.
int Deeper(od::Call& call, int depth) {
  constexpr int kDeepest = 100;
  od::Require(depth < kDeepest, "variants are nested deeper than the limit of ", kDeepest);
  call.CheckCancelled();
  return depth + 1;
}

// A ragged tensor with the rows of `like`, and values that are yet to be written.
std::pair<od::Record, od::MutableTensor> RaggedLike(od::Call& call, od::Record like) {
  const od::Record ragged = NewVariant(call, kRaggedType);
  for (int64_t i = kRaggedFirstSplits; i < like.size(); ++i) ragged.Store(i, like.Read(i));
  const od::Tensor values = like.Read(kRaggedValues);
  return {ragged, ragged.Allocate(kRaggedValues, values.dtype(), values.dims())};
}

od::Record Zeros(od::Call& call, od::Record like, int depth) {
  if (like.type() == kTensorMapType) return TensorMap::New(call).record();
  if (like.type() == kRaggedType) {
    const auto [zeros, values] = RaggedLike(call, like);
    WriteZeros(call, like.Read(kRaggedValues), values, depth);
    return zeros;
  }
  if (like.type() == kListType) {
    const List list(like);
    const List zeros = List::New(call, list.dtype(), list.element_shape());
    zeros.Resize(list.size());
    for (int64_t i = list.window_begin(); i < list.window_end(); ++i) {
      if (const auto x = list.Find(i)) WriteZeros(call, *x, zeros.Allocate(i, x->dims()), depth);
    }
    return zeros.record();
  }
  RequireOptional(like);
  const od::Record zeros = NewVariant(call, kOptionalType);
  for (int64_t i = 0; i < like.size(); ++i) {
    const od::Tensor x = like.Read(i);
    WriteZeros(call, x, zeros.Allocate(i, x.dtype(), x.dims()), depth);
  }
  return zeros;
}

// Changes `sum`, in time that depends only on the window of `addend`.
void AddTo(od::Call& call, const List& sum, const List& addend, int depth) {
  od::Require(sum.dtype() == addend.dtype() && sum.size() == addend.size(), "cannot add a list of ",
              sum.size(), " ", od::NameOf(sum.dtype()), " to one of ", addend.size(), " ",
              od::NameOf(addend.dtype()));
  if (const PartialShape other = addend.element_shape()) {
    PartialShape shape = sum.element_shape();
    Refine(shape, *other, "the other list's");
    if (shape) sum.SetElementShape(*shape);
  }
  for (int64_t i = addend.window_begin(); i < addend.window_end(); ++i) {
    const std::optional<od::Tensor> element = addend.Find(i);
    if (!element) continue;
    if (sum.Find(i)) {
      const od::MutableTensor total = sum.Write(i);
      WriteSum(call, total, *element, total, depth);
    } else {
      sum.Store(i, *element);
    }
  }
}

od::Record SumOfLists(od::Call& call, const List& a, const List& b, int depth) {
  const List sum = List::New(call, a.dtype(), std::nullopt);
  sum.Resize(a.size());
  AddTo(call, sum, a, depth);
  AddTo(call, sum, b, depth);
  return sum.record();
}

// Null unless the input is one list.
od_record* ListIn(od::Call& call, int input) {
  if (call.input(input).rank() != 0) return nullptr;
  od_record* raw = *Elements<od_record*>(call.input(input));
  const bool is_list = raw != nullptr && od::Record(call.raw(), raw).type() == kListType;
  return is_list ? raw : nullptr;
}

od::Record SumOfRagged(od::Call& call, od::Record a, od::Record b, int depth) {
  bool have_same_rows = a.size() == b.size();
  for (int64_t i = kRaggedFirstSplits; have_same_rows && i < a.size(); ++i)
    have_same_rows = od::SameDims(AllIndices(call, a.Read(i)), AllIndices(call, b.Read(i)));
  od::Require(have_same_rows, "cannot add ragged tensors whose rows differ in length");
  const auto [sum, values] = RaggedLike(call, a);
  WriteSum(call, a.Read(kRaggedValues), b.Read(kRaggedValues), values, depth);
  return sum;
}

// A missing key counts as zero.
od::Record SumOfMaps(od::Call& call, const TensorMap& a, const TensorMap& b, int depth) {
  TensorMap sum = TensorMap::New(call);
  a.ForEach([&](od::Tensor key, od::Tensor x) { sum.Set(call, key, x); });
  b.ForEach([&](od::Tensor key, od::Tensor y) {
    const std::optional<od::Tensor> x = a.Find(key);
    if (!x) return sum.Set(call, key, y);
    const od::MutableTensor both = call.Temporary(y.dtype(), y.dims());
    WriteSum(call, *x, y, both, depth);
    sum.Set(call, key, both);
  });
  return sum.record();
}

// An empty variant counts as zero.
od::Record Sum(od::Call& call, od::Record a, od::Record b, int depth) {
  if (a.raw() == nullptr) return b;
  if (b.raw() == nullptr) return a;
  od::Require(a.type() == b.type(), "cannot add variants of types '", a.type(), "' and '", b.type(),
              "'");
  if (a.type() == kListType) return SumOfLists(call, List(a), List(b), depth);
  if (a.type() == kRaggedType) return SumOfRagged(call, a, b, depth);
  if (a.type() == kTensorMapType) return SumOfMaps(call, TensorMap(a), TensorMap(b), depth);
  RequireOptional(a);
  od::Require(a.size() == b.size(), "cannot add optionals of ", a.size(), " and ", b.size(),
              " tensors");
  const od::Record sum = NewVariant(call, kOptionalType);
  for (int64_t i = 0; i < a.size(); ++i) {
    const od::Tensor x = a.Read(i);
    WriteSum(call, x, b.Read(i), sum.Allocate(i, x.dtype(), x.dims()), depth);
  }
  return sum;
}

}  // namespace

void WriteZeros(od::Call& call, od::Tensor like, od::MutableTensor zeros, int depth) {
  ZeroBytes(call, zeros.mutable_bytes(), zeros.size() * ElementSize(zeros));
  if (like.dtype() != OD_VARIANT) return;
  for (int64_t i = 0; i < like.size(); ++i) {
    if (od_record* variant = Elements<od_record*>(like)[i]) {
      MutableElements<od_record*>(zeros)[i] =
          Zeros(call, {call.raw(), variant}, Deeper(call, depth)).raw();
    }
  }
}

void WriteSum(od::Call& call, od::Tensor x, od::Tensor y, od::MutableTensor sum, int depth) {
  RequireDims(y, x.dims(), "each addend");
  const Loop add = AddLoop(x.dtype());
  od::Require(x.dtype() == y.dtype() && (add != nullptr || x.dtype() == OD_VARIANT), "cannot add ",
              od::NameOf(x.dtype()), " and ", od::NameOf(y.dtype()));
  if (add != nullptr) {
    return MapDense(call, add, x.bytes(), y.bytes(), sum.mutable_bytes(), x.size(), ElementSize(x));
  }
  for (int64_t i = 0; i < x.size(); ++i) {
    const od::Record a(call.raw(), Elements<od_record*>(x)[i]);
    const od::Record b(call.raw(), Elements<od_record*>(y)[i]);
    MutableElements<od_record*>(sum)[i] = Sum(call, a, b, Deeper(call, depth)).raw();
  }
}

void AddVariants(od::Call& call, od::Tensor first) {
  std::vector<List> lists;
  for (int i = 0; i < call.input_count(); ++i) {
    if (od_record* raw = ListIn(call, i)) lists.emplace_back(od::Record(call.raw(), raw));
  }
  if (std::ssize(lists) < call.input_count()) {
    const od::MutableTensor sum = call.Output(0, first.dims());
    for (int i = 0; i < call.input_count(); ++i) WriteSum(call, sum, call.input(i), sum);
    return;
  }
  // The others are added to the fullest list, which is copied only if something else holds it.
  const auto fullest = std::ranges::max_element(lists, {}, &List::window_size) - lists.begin();
  const List sum = EditList(call, static_cast<int>(fullest));
  for (int i = 0; i < call.input_count(); ++i) {
    if (i != fullest) AddTo(call, sum, lists[i], 1);
  }
}

}  // namespace portable
