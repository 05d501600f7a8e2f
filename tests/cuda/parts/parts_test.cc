// The parts of the plugin that are plain code: the allocator, the queue and the problems.
#include <dlfcn.h>

#include <random>

#include "device/allocator.h"
#include "device/libraries.h"
#include "device/queue.h"
#include "drivers/cudnn_convolution.h"
#include "support/support.h"

namespace gpu {
namespace {

using ::testing::ElementsAre;

constexpr uint64_t kMiB = 1 << 20;

// Its slabs are neighbours, so that a block which strays over a slab's end would show.
class Allocating : public ::testing::Test {
 protected:
  Allocator::Source Source() {
    const auto allocate = [this](uint64_t bytes) -> void* {
      std::byte* slab = &memory[next];
      next += bytes;
      slabs[slab] = bytes;
      return slab;
    };
    return {allocate,
            [this](void* slab) { EXPECT_EQ(slabs.erase(static_cast<std::byte*>(slab)), 1); }};
  }

  std::unique_ptr<std::byte[]> memory = std::make_unique_for_overwrite<std::byte[]>(1024 * kMiB);
  uint64_t next = 0;
  std::map<std::byte*, uint64_t> slabs;
};

TEST_F(Allocating, BlocksLieApartWithinSlabsAndARepeatedRunGetsTheSameAddresses) {
  Allocator allocator(Source(), 1024 * kMiB);
  const auto run = [&] {
    std::mt19937 random(1);
    std::map<std::byte*, uint64_t> live;
    std::vector<void*> addresses;
    for (int i = 0; i < 3000; ++i) {
      const uint64_t bytes = 1 + random() % (uint64_t{1} << random() % 23);
      auto* block = static_cast<std::byte*>(allocator.Allocate(bytes));
      const auto [slab, slab_bytes] = *std::prev(slabs.upper_bound(block));
      EXPECT_LE(block + bytes, slab + slab_bytes);
      const auto after = live.lower_bound(block);
      EXPECT_TRUE(after == live.end() || block + bytes <= after->first);
      EXPECT_TRUE(after == live.begin() ||
                  std::prev(after)->first + std::prev(after)->second <= block);
      live[block] = bytes;
      addresses.push_back(block);
      if (live.size() > 40)
        allocator.Release(live.extract(std::next(live.begin(), random() % 40)).key());
    }
    for (const auto& [block, bytes] : live) allocator.Release(block);
    return addresses;
  };
  for (uint64_t held = 1; held != allocator.held(); run()) held = allocator.held();
  EXPECT_EQ(run(), run());
  EXPECT_LT(allocator.held(), 64 * kMiB);
  allocator.Trim();
  EXPECT_TRUE(slabs.empty());
}

TEST_F(Allocating, OneSlabServesBlocksOfOtherSizesAndTheLimitHolds) {
  Allocator allocator(Source(), 10 * kMiB);
  allocator.Release(allocator.Allocate(8 * kMiB));
  void* kept = allocator.Allocate(3 * kMiB);
  EXPECT_NE(allocator.Allocate(5 * kMiB), nullptr);
  EXPECT_EQ(allocator.held(), 8 * kMiB);
  allocator.Release(kept);
  allocator.Trim();
  EXPECT_EQ(allocator.Allocate(4 * kMiB), nullptr);
  EXPECT_EQ(allocator.Allocate(UINT64_MAX), nullptr);
}

TEST_F(Allocating, WithoutSharingEachBlockIsASlab) {
  Allocator allocator(Source(), 10 * kMiB, false);
  allocator.Release(allocator.Allocate(2048));
  EXPECT_EQ(slabs[static_cast<std::byte*>(allocator.Allocate(1000))], 1024);
  EXPECT_EQ(slabs[static_cast<std::byte*>(allocator.Allocate(2000))], 2048);
  EXPECT_EQ(slabs.size(), 2);
}

TEST(Divisors, AgreeWithDivision) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 200000; ++i) {
    const auto near_power_of_two = [&] {
      const auto spread = static_cast<int64_t>(i % 2 == 0 ? 3 : random() >> 30U);
      return (int64_t{1} << random() % 40) + static_cast<int64_t>(random() % (spread + 1)) - 1;
    };
    const int64_t divisor = std::max<int64_t>(near_power_of_two(), 1);
    const int64_t dividend = near_power_of_two();
    const auto [quotient, remainder] = Divisor(divisor).Divide(dividend);
    ASSERT_EQ(std::pair(quotient, remainder), std::pair(dividend / divisor, dividend % divisor));
  }
}

class Queuing : public ::testing::Test {
 protected:
  Queuing() { queue.Reset(staging, staging.data()); }

  void Add(int kernel, int written, int read, int64_t blocks = 1) {
    const std::array<const void*, 2> memory = {&things[written], &things[read]};
    queue.AppendItem({nullptr, {&things[kernel]}, blocks, 1, sizeof(BatchArgs)}, item,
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
      const ConvolutionDescriptors d(*dnn, problem, CUDNN_FMA_MATH);
      std::array<int, 4> dims{};
      ASSERT_EQ(output_dims(d.convolution.get(), d.x.get(), d.w.get(), &dims[0], &dims[1], &dims[2],
                            &dims[3]),
                CUDNN_STATUS_SUCCESS);
      EXPECT_THAT(dims, ElementsAre(2, 6, rows.output, 5));
    }
  }
}

TEST(Libraries, AreFoundInTheWheelsOfEachKindOfEnvironment) {
  const opdock::testing::TempFolder folder;
  const std::filesystem::path prefix = folder.path() / "[an] environment";
  const std::filesystem::path wheels = prefix / "lib/python3.12/site-packages/nvidia";
  create_directories(wheels);
  create_directories(prefix / "bin");
  create_directories(folder.path() / "links");
  folder.Write("[an] environment/bin/python3", "");
  create_symlink(prefix / "bin/python3", folder.path() / "links/python3");

  const auto is_found_with = [&](const char* variable, const std::string& value) {
    const char* set = std::getenv(variable);
    const std::string before = set != nullptr ? set : "";
    setenv(variable, value.c_str(), 1);
    const bool is_found = std::ranges::count(FindWheelFolders(), wheels) > 0;
    setenv(variable, before.c_str(), 1);
    return is_found;
  };
  EXPECT_FALSE(is_found_with("PATH", "::/nowhere"));
  EXPECT_TRUE(is_found_with("PATH", "::/nowhere:" + (prefix / "bin").string()));
  EXPECT_TRUE(is_found_with("PATH", folder.path() / "links"));
  EXPECT_TRUE(is_found_with("VIRTUAL_ENV", prefix));
  EXPECT_TRUE(is_found_with("CONDA_PREFIX", prefix));
}

}  // namespace
}  // namespace gpu
