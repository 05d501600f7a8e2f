#include "drivers/variant_math.h"

#include "drivers/combine.h"
#include "drivers/variant.h"

namespace portable {
namespace {

bool IsList(od::Record variant) {
  od::Require(variant.type() == kListType || variant.type() == kOptionalType,
              "only lists and optionals have zeros and sums, not variants of type '",
              variant.type(), "'");
  return variant.type() == kListType;
}

// The depth of the variants within one at `depth`. A loop can nest them without end, and a few may
// share their parts so as to stand for very many.
int Deeper(od::Call& call, int depth) {
  constexpr int kDeepest = 100;
  od::Require(depth < kDeepest, "variants are nested deeper than the limit of ", kDeepest);
  call.CheckCancelled();
  return depth + 1;
}

od::Record Zeros(od::Call& call, od::Record like, int depth) {
  if (IsList(like)) {
    const List list(like);
    const List zeros = List::New(call, list.dtype(), list.element_shape());
    zeros.Resize(list.size());
    for (int64_t i = list.window_begin(); i < list.window_end(); ++i) {
      if (const auto x = list.Find(i)) WriteZeros(call, *x, zeros.Allocate(i, x->dims()), depth);
    }
    return zeros.record();
  }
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

// An empty variant counts as zero.
od::Record Sum(od::Call& call, od::Record a, od::Record b, int depth) {
  if (a.raw() == nullptr) return b;
  if (b.raw() == nullptr) return a;
  od::Require(IsList(a) == IsList(b), "cannot add a list and an optional");
  if (IsList(a)) return SumOfLists(call, List(a), List(b), depth);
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
