#include <cstring>
#include <random>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Rearrange, TransposesAcrossChunks) {
  const Tensor x = Random(DType::kInt16, {31, 67, 73}, 1, 0, 30000);
  std::vector<int16_t> wanted(x.size());
  for (int i = 0; i < x.size(); ++i) wanted[i % 73 * 31 * 67 + i / 73] = x.values<int16_t>()[i];
  EXPECT_TRUE(
      Same(RunOp("Transpose", {x, Literal("int32:{2,0,1}")})[0], Tensor::Of({73, 31, 67}, wanted)));
}

// Sizes around those of the tiles and of the vectors in them.
std::vector<int64_t> RandomDims(std::mt19937& random) {
  constexpr std::array kSizes = {1, 2, 3, 4, 7, 64, 67, 130, 4099};
  std::vector<int64_t> dims;
  for (int64_t count = 1; dims.size() < 4;) {
    const int64_t size = kSizes[random() % kSizes.size()];
    if (count * size > 200'000) break;
    count *= dims.emplace_back(size);
  }
  return dims;
}

TEST(Rearrange, TransposesAnyOrder) {
  std::mt19937 random(1);
  for (unsigned round = 0; round < 150; ++round) {
    const std::vector<int64_t> dims = RandomDims(random);
    std::vector<int32_t> order(dims.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    const Tensor x =
        Random(round % 3 == 0 ? DType::kInt16 : DType::kInt32, Shape(dims), round, 0, 3e4);
    const Tensor y = RunOp("Transpose", {x, Tensor::Of({std::ssize(order)}, order)})[0];

    std::vector<int64_t> strides(dims.size(), 1);
    for (size_t axis = dims.size() - 1; axis > 0; --axis)
      strides[axis - 1] = strides[axis] * dims[axis];
    const std::vector<double> source = ToDoubles(x);
    std::vector<double> wanted(source.size());
    for (int64_t i = 0; i < x.size(); ++i) {
      int64_t from = 0;
      for (int64_t axis = std::ssize(dims) - 1, rest = i; axis >= 0; rest /= dims[order[axis--]])
        from += rest % dims[order[axis]] * strides[order[axis]];
      wanted[i] = source[from];
    }
    ASSERT_TRUE(ToDoubles(y) == wanted) << x.shape().ToString() << " to " << y.shape().ToString();
  }
}

// Rows both shorter and longer than a task, in pieces of which some are empty.
TEST(Rearrange, SplitsAndJoinsLikeSlices) {
  for (const int32_t width : {3, 700, 90'001}) {
    Bench bench;
    const Tensor x = Random(DType::kInt32, {300'000 / width, width}, 1, 0, 1e9);
    const Output whole = bench.graph.Constant(x);
    const auto ints = [&](const std::vector<int32_t>& values) {
      return bench.graph.Constant(Tensor::Of({std::ssize(values)}, values));
    };
    const std::vector<int32_t> sizes = {0, 1, width / 2, 0, width - width / 2 - 1, 0};
    const Output axis = bench.Constant("int32:1");
    const std::vector<Output> pieces =
        bench.graph.Add("SplitV", {whole, ints(sizes), axis}, {{"num_split", 6}}).outputs();
    for (int32_t i = 0, start = 0; i < 6; start += sizes[i++]) {
      const Output slice =
          bench.graph.Add("Slice", {whole, ints({0, start}), ints({-1, sizes[i]})});
      EXPECT_TRUE(Same(bench.Fetch(pieces[i])[0], bench.Fetch(slice)[0])) << width << " " << i;
    }
    std::vector<Output> inputs = pieces;
    inputs.push_back(axis);
    EXPECT_TRUE(Same(bench.Run("ConcatV2", inputs)[0], x)) << width;
  }
}

}  // namespace
}  // namespace opdock::testing
