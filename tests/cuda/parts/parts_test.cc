// The parts of the plugin that are plain code: the allocator, the queue and the problems.
#include <dlfcn.h>

#include <set>

#include "device/allocator.h"
#include "device/libraries.h"
#include "device/queue.h"
#include "drivers/cudnn_convolution.h"
#include "support/support.h"

namespace gpu {
namespace {

using ::testing::ElementsAre;

class Allocating : public ::testing::Test {
 protected:
  std::set<void*> live;
  std::array<char, 64> addresses{};
  size_t next = 0;
  const int streams[2] = {};
  Allocator allocator{{.allocate = [&](uint64_t) { return *live.insert(&addresses[next++]).first; },
                       .free = [&](void* block) { EXPECT_EQ(live.erase(block), 1); }},
                      4096};
};

TEST_F(Allocating, GivesTheSameAddressesWhateverTheOrderOfRelease) {
  void* first = allocator.Allocate(streams, 100);
  void* second = allocator.Allocate(streams, 512);
  for (const auto& [a, b] : {std::pair{first, second}, {second, first}}) {
    allocator.Release(streams, a);
    allocator.Release(streams, b);
    EXPECT_EQ(allocator.Allocate(streams, 1), first);
    EXPECT_EQ(allocator.Allocate(streams, 1), second);
  }
}

TEST_F(Allocating, KeepsABlockFromOtherStreamsUntilItIsTrimmed) {
  allocator.Release(&streams[0], allocator.Allocate(&streams[0], 3000));
  EXPECT_EQ(allocator.Allocate(&streams[1], 3000), nullptr);
  allocator.Trim(&streams[1]);
  EXPECT_EQ(allocator.held(), 3072);
  allocator.Trim(&streams[0]);
  EXPECT_TRUE(live.empty());
  EXPECT_NE(allocator.Allocate(&streams[1], 4096), nullptr);
  EXPECT_EQ(allocator.Allocate(&streams[1], UINT64_MAX), nullptr);
}

TEST(SizeClasses, WasteAtMostAnEighth) {
  for (uint64_t bytes = 4096; bytes < uint64_t{1} << 50U; bytes += bytes / 7) {
    EXPECT_GE(Allocator::RoundUp(bytes), bytes);
    EXPECT_LE(Allocator::RoundUp(bytes), bytes + bytes / 8);
  }
}

class Queuing : public ::testing::Test {
 protected:
  Queuing() { queue.Reset(staging, staging.data()); }

  void Add(int kernel, int written, int read, int64_t blocks = 1) {
    const std::array<const void*, 2> memory = {&things[written], &things[read]};
    queue.AppendItem({nullptr, &things[kernel], blocks, 1, sizeof(BatchArgs)}, item,
                     {std::span(memory).first(1), std::span(memory).last(1)}, nullptr);
  }
  std::vector<int64_t> Batches() const {
    std::vector<int64_t> items;
    queue.ForEach([&](const Command& command, const void*) { items.push_back(command.items); });
    return items;
  }

  std::vector<std::byte> staging = std::vector<std::byte>(1 << 16);
  std::array<std::byte, 32> item{};
  std::array<char, 1000> things{};
  Queue queue;
};

TEST_F(Queuing, MergesOnlyWhatMayRunAtOnce) {
  Add(0, 1, 9);
  Add(0, 2, 9);  // reading the same is fine
  Add(0, 2, 9);  // writes what was written
  Add(0, 3, 2);  // reads what was written
  Add(0, 2, 9);  // writes what was read
  Add(0, 1, 9);  // an earlier batch is no obstacle
  Add(1, 4, 9);  // another kernel
  Add(1, 5, 9, 1000);
  EXPECT_THAT(Batches(), ElementsAre(2, 1, 1, 2, 1, 1));
}

TEST_F(Queuing, ABatchEndsAtOtherWorkAndWhenItIsFull) {
  Add(0, 1, 0);
  queue.Stage(item);
  Add(0, 2, 0);
  queue.Append({}, nullptr);
  for (int i = 1; i <= Queue::kMaxItems + 5; ++i) Add(0, i, 0);
  EXPECT_THAT(Batches(), ElementsAre(1, 1, 1, Queue::kMaxItems, 5));
}

od::WindowGeometry Geometry(const od::WindowAxis& rows) {
  return {false, 2, 4, 6, 2, rows, {.input = 5, .output = 5, .window = 1}};
}

TEST(Problems, CudnnGetsThePaddingThatBothSidesShare) {
  for (const auto& [before, after, pad, input, top] :
       {std::tuple{1, 1, 1, 8, 0}, {0, 1, 0, 9, 0}, {2, 1, 1, 9, 1}, {5, 4, 2, 13, 3}}) {
    const auto geometry = Geometry({8, 6 + before + after, 3, 1, 1, before, after});
    const ConvolutionPlan plan = PlanConvolution(geometry, OD_FLOAT32);
    EXPECT_EQ(std::tuple(plan.problem.rows.pad, plan.problem.rows.input, plan.top),
              std::tuple(pad, input, top));
    EXPECT_THAT(plan.problem.FilterDims(), ElementsAre(6, 2, 3, 1));
    EXPECT_EQ(PlanPooling(geometry, OD_FLOAT32).has_value(), before == after);
  }
}

TEST(Problems, TensorsPastAnIntDoNotReachCudnn) {
  const auto geometry = Geometry({.input = 1 << 26, .output = 1 << 26, .window = 1});
  EXPECT_THROW(PlanConvolution(geometry, OD_FLOAT32), od::Error);
  EXPECT_FALSE(PlanPooling(geometry, OD_FLOAT32));
  auto many_images = Geometry({.input = 1, .output = 1, .window = 1});
  many_images.batch = 1 << 16;
  EXPECT_FALSE(PlanPooling(many_images, OD_FLOAT32));
}

TEST(Problems, AProductIsTransposedForCublas) {
  const GemmProblem p = PlanGemm(od::DimVector{7, 5}, true, od::DimVector{7, 3}, false);
  EXPECT_EQ(std::tuple(p.transpose_first, p.transpose_second), std::tuple(0, 1));
  EXPECT_EQ(std::tuple(p.m, p.n, p.k, p.first_leading, p.second_leading),
            std::tuple(3, 5, 7, 3, 5));
}

// NVIDIA's own libraries load, and describe problems, without a GPU.
TEST(Libraries, TheRealCudnnTakesTheDescriptorsAndExpectsTheSameOutput) {
  std::optional<Dnn> dnn;
  try {
    Blas{""};
    dnn.emplace("");
  } catch (const od::Error& error) {
    ASSERT_THAT(error.what(), ::testing::HasSubstr("did not load"));
    GTEST_SKIP() << error.what();
  }
  const auto output_dims = reinterpret_cast<decltype(&cudnnGetConvolution2dForwardOutputDim)>(
      dlsym(dlopen("libcudnn.so.9", RTLD_NOW), "cudnnGetConvolution2dForwardOutputDim"));
  // The input, output, window, stride, dilation and paddings of the rows.
  const std::vector<od::WindowAxis> cases = {
      {8, 8, 3, 1, 1, 1, 1}, {8, 4, 3, 2, 1, 0, 1}, {8, 8, 2, 1, 3, 1, 2}, {8, 5, 3, 3, 1, 5, 4}};
  for (const od_dtype dtype : {OD_FLOAT32, OD_FLOAT64, OD_FLOAT16, OD_BFLOAT16}) {
    for (const od::WindowAxis& rows : cases) {
      const WindowProblem problem = PlanConvolution(Geometry(rows), dtype).problem;
      const ConvolutionDescriptors d(*dnn, problem, false);
      std::array<int, 4> dims{};
      ASSERT_EQ(output_dims(d.convolution.get(), d.x.get(), d.w.get(), &dims[0], &dims[1], &dims[2],
                            &dims[3]),
                CUDNN_STATUS_SUCCESS);
      EXPECT_THAT(dims, ElementsAre(2, 6, rows.output, 5));
    }
  }
}

TEST(Libraries, AreFoundInTheWheelsOfAPythonOnThePath) {
  const opdock::testing::TempFolder folder;
  const std::string wheel = "lib/python3.12/site-packages/nvidia/cudnn/lib";
  create_directories(folder.path() / wheel);
  create_directories(folder.path() / "bin");
  const auto file = folder.Write(wheel + "/libcudnn.so.9", "");
  const auto found =
      FindInWheels("libcudnn.so.9", "::/nowhere:" + (folder.path() / "bin").string());
  ASSERT_EQ(found.size(), 1);
  EXPECT_TRUE(equivalent(file, found[0]));
}

}  // namespace
}  // namespace gpu
