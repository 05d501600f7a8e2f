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

common::ElementAdder InPlace(od::Call& call, int depth) {
  return [&call, depth](const List& sum, int64_t index, od::Tensor addend) {
    const od::MutableTensor total = sum.Write(index);
    WriteSum(call, total, addend, total, depth);
  };
}

od::Record SumOfLists(od::Call& call, const List& a, const List& b, int depth) {
  const List sum = List::New(call, a.dtype(), std::nullopt);
  sum.Resize(a.size());
  common::AddTo(sum, a, InPlace(call, depth));
  common::AddTo(sum, b, InPlace(call, depth));
  return sum.record();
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
  const std::vector<List> lists = common::InputLists(call);
  if (std::ssize(lists) == call.input_count())
    return common::OutputSum(call, lists, InPlace(call, 1));
  const od::MutableTensor sum = call.Output(0, first.dims());
  for (int i = 0; i < call.input_count(); ++i) WriteSum(call, sum, call.input(i), sum);
}

}  // namespace portable
