// What every device plugin must pass. Each one's test program compiles this, and defines kDevice.
#include <thread>

#include "support/device_model.h"

namespace opdock::testing {
namespace {

TEST(Device, TrainsAsTheCpuDoesWithEveryComputationOnTheDevice) {
  DeviceModel model(kDevice.runtime(), kDevice.features);
  EXPECT_THAT(DeviceModel(kDevice.runtime(), kDevice.features).OpsOutside(kDevice.plugin),
              ::testing::IsEmpty());
  const Tensor losses = model.Train(0, 30);
  EXPECT_TRUE(Near(losses, DeviceModel(Portable(), kDevice.features).Train(0, 30), 1e-4));
  EXPECT_LT(losses.values<float>()[27], losses.values<float>()[0] * kDevice.loss_left);
}

TEST(Device, ACheckpointOfOneBackendResumesOnTheOther) {
  for (const auto& [from, to] :
       {std::pair{kDevice.runtime(), Portable()}, {Portable(), kDevice.runtime()}}) {
    const TempFolder folder;
    DeviceModel first(from, kDevice.features);
    first.Train(0, 5);
    train::Saver(first.scope, first.variables, folder.path()).Save(first.session, 5);
    DeviceModel second(to, kDevice.features);
    train::Saver(second.scope, second.variables, folder.path()).RestoreOrInitialize(second.session);
    const std::vector<Tensor> saved = first.State();
    const std::vector<Tensor> restored = second.State();
    for (size_t i = 0; i < saved.size(); ++i) EXPECT_TRUE(Same(restored[i], saved[i]));
    EXPECT_TRUE(Near(second.Train(5, 10), first.Train(5, 10), 1e-4));
  }
}

TEST(Device, ASwapKeepsTheVariables) {
  const Runtime runtime(kDevice.config());
  DeviceModel swapped(runtime, kDevice.features);
  DeviceModel unswapped(kDevice.runtime(), kDevice.features);
  for (int step = 0; step < 15; step += 5) {
    EXPECT_TRUE(Same(swapped.Train(step, step + 5), unswapped.Train(step, step + 5)));
    runtime.Swap(kDevice.plugin);
  }
}

TEST(Device, ConcurrentRunsGetTheirOwnResults) {
  DeviceModel model(kDevice.runtime(), kDevice.features);
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    const Tensor alone = model.session.Run(model.Batch(seed), {model.loss})[0];
    threads.emplace_back([&model, seed, alone] {
      for (int i = 0; i < 25; ++i) {
        EXPECT_TRUE(Same(model.session.Run(model.Batch(seed), {model.loss})[0], alone));
      }
    });
  }
}

}  // namespace
}  // namespace opdock::testing
