// Lifts the input product of a recurrent layer out of its loop.
//
// The body multiplies one element of a list by the same weights in each iteration. With few rows,
// such a product only reads the weights. So the kernel multiplies the next elements along with the
// one at hand, and serves the next iterations from its cache. Stamps tell whether an element and
// the weights are still the same, so this needs to know nothing of the loop.

#include "cache_memory.h"
#include "common/tensor_list.h"
#include "fusion/fuser.h"
#include "gemm.h"

namespace tuned {
namespace {

class LoopInput {
 public:
  struct Inputs {
    int list, index, element_shape, weights;
  };

  LoopInput(const Context& context, Inputs inputs)
      : context_(context), inputs_(inputs), gemm_(context) {}

  void operator()(od::Call& call) {
    const od::Record list = ListOf(call);
    const od::In<float> weights = call.input(inputs_.weights);
    const int64_t index = od::In<int32_t>(call.input(inputs_.index)).Scalar("index");
    const std::optional<od::Tensor> x = common::FindInList(list, index);
    if (!x || x->dtype() != OD_FLOAT32 || x->rank() != 2 || weights.rank() != 2 ||
        x->dim(1) != weights.dim(0) || x->size() == 0 || weights.size() == 0) {
      od::Decline("the element is no matrix that fits the weights");
    }
    const od::Out<float> y = call.Output<float>(0, std::array{x->dim(0), weights.dim(1)});
    if (call.output_count() > 1) call.Share(1, *x);
    if (!IsCached(index, *x, weights) && !LookAhead(call, list, index, *x, weights))
      return Multiply(call, od::In<float>(*x).data(), x->dim(0), weights, y.data());
    std::copy_n(products_.get() + (index - first_) * y.size(), y.size(), y.data());
    ++served_;
  }

 private:
  static constexpr int64_t kMostRows = 256;

  od::Record ListOf(const od::Call& call) const {
    const od::Tensor variant = call.input(inputs_.list);
    od_record* raw =
        variant.rank() == 0 ? *reinterpret_cast<od_record* const*>(variant.bytes()) : nullptr;
    const od::Record list(call.raw(), raw);
    if (raw == nullptr || list.type() != common::kListType) od::Decline("it is no list");
    return list;
  }

  bool IsCached(int64_t index, od::Tensor x, od::Tensor weights) const {
    return index >= first_ && index - first_ < std::ssize(stamps_) && x.dim(0) == rows_ &&
           od::Call::Stamp(x) == stamps_[index - first_] &&
           od::Call::Stamp(weights) == weights_stamp_ && weights.dim(1) == cols_;
  }

  // Fills the cache from this element on. False if there is nothing to gain, or no memory.
  bool LookAhead(const od::Call& call, od::Record list, int64_t index, od::Tensor first,
                 od::In<float> weights) {
    // A loop that does not walk its list in order soon stops paying for guesses.
    reach_ = 2 * served_ >= std::ssize(stamps_) ? std::min(2 * reach_, kMostRows)
                                                : std::max<int64_t>(served_, 1);
    std::vector<od::In<float>> elements;
    while (std::ssize(elements) < std::min(reach_, kMostRows / first.dim(0))) {
      const std::optional<od::Tensor> next = common::FindInList(list, index + std::ssize(elements));
      if (!next || !od::SameDims(next->dims(), first.dims())) break;
      elements.emplace_back(*next);
    }
    stamps_.clear();
    served_ = 0;
    const int64_t rows = std::ssize(elements) * first.dim(0);
    if (rows * weights.dim(1) > capacity_) {
      products_ = AllocateCache(context_.load, rows * weights.dim(1));
      capacity_ = products_ != nullptr ? rows * weights.dim(1) : 0;
    }
    if (rows == 0 || products_ == nullptr) return false;

    float* stacked = call.Scratch<float>(rows * first.dim(1)).data();
    for (size_t i = 0; i < elements.size(); ++i)
      std::ranges::copy(elements[i], stacked + i * first.size());
    Multiply(call, stacked, rows, weights, products_.get());
    for (const od::Tensor element : elements) stamps_.push_back(od::Call::Stamp(element));
    first_ = index;
    rows_ = first.dim(0);
    cols_ = weights.dim(1);
    weights_stamp_ = od::Call::Stamp(weights);
    return true;
  }

  void Multiply(const od::Call& call, const float* x, int64_t rows, od::In<float> weights,
                float* y) {
    const Product product{.m = rows,
                          .n = weights.dim(1),
                          .k = weights.dim(0),
                          .a = x,
                          .a_rows = {weights.dim(0)},
                          .a_cols = {1},
                          .b_stride = weights.dim(1),
                          .c = y,
                          .c_stride = weights.dim(1)};
    gemm_.Run(call, {.product = product,
                     .absorbed = {kNoFormula, kNoFormula},
                     .weights = weights,
                     .keeps_rows_apart = true});
  }

  const Context& context_;
  Inputs inputs_;
  Gemm gemm_;

  // The products of the elements from `first_` on, each of `rows_` by `cols_`.
  std::shared_ptr<float> products_;
  int64_t capacity_ = 0;
  int64_t first_ = 0;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  std::vector<uint64_t> stamps_;  // of those elements
  uint64_t weights_stamp_ = 0;
  int64_t served_ = 0;         // calls, since they were made
  int64_t reach_ = kMostRows;  // in elements
};

}  // namespace

void FuseLoopInputs(Fuser& fuser) {
  const Pattern element =
      Op("TensorListGetItem", {Any("list"), Any("index"), Any("shape")}).As("element");
  const Pattern pattern = Op("MatMul", {element, Any("weights")}).Where([](const od::Node& node) {
    return GivesFloats(node) && !node.Bool("transpose_a") && !node.Bool("transpose_b");
  });
  for (int node = 0; node < fuser.graph().size(); ++node) {
    const std::optional<Match> match = fuser.Find(pattern, node);
    if (!match || match->edge("weights") == match->edge("element")) continue;
    Draft draft(fuser.graph(), match->nodes());
    const auto input = [&](const char* name) { return draft.Input(match->reader(name)); };
    const LoopInput kernel(fuser.context(),
                           {input("list"), input("index"), input("shape"), input("weights")});
    draft.Output({node, 0});
    if (fuser.graph().use_count(match->edge("element")) > 1) draft.Output(match->edge("element"));
    fuser.Claim(draft, kernel);
  }
}

}  // namespace tuned
