// Goes the way of a vendor: with the program, and with plugin-api installed on its own.

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::string Program() { return OPDOCK_BUILD_DIR "/bin/opdock"; }

class Vendor : public ::testing::Test {
 protected:
  std::string Do(const std::string& command) {
    const ProcessResult result = Shell("cd " + folder_.path().string() + " && " + command);
    EXPECT_EQ(result.status, 0) << command << "\n" << result.output;
    return result.output;
  }

  // Returns the flag that leads CMake there.
  std::string Install() {
    Do("cmake --install " OPDOCK_BUILD_DIR " --component plugin-api --prefix sdk");
    return " -DCMAKE_PREFIX_PATH=" + (folder_.path() / "sdk").string();
  }

  void BuildAndUse(const std::string& cmake_flags) {
    Do("cmake -S own -B own/build" + cmake_flags + " && cmake --build own/build");
    const std::string report = Do("ctest --test-dir own/build --verbose");
    EXPECT_THAT(report, ContainsRegex("MyNpuCube +pass"));
    EXPECT_THAT(report, HasSubstr("own/build/my-npu.so"));
    EXPECT_THAT(report, HasSubstr("2 passed, 0 failed, 0 untested"));
    Do(Program() + " run own/model.pbtxt --config own/opdock.toml --fetch y --out results");
    const std::array cubes = {1.0F, 8.0F, 27.0F};
    EXPECT_TRUE(ReadFile(folder_.path() / "results/y.npy")
                    .ends_with({reinterpret_cast<const char*>(cubes.data()), sizeof cubes}));
  }

  TempFolder folder_;
};

TEST_F(Vendor, BuildsTheTemplatesAgainstAnInstalledPackage) {
  const std::string flags = Install();
  for (const char* variant : {"", " --c"}) {
    Do(Program() + " new-plugin my-npu own" + variant);
    BuildAndUse(flags);
    EXPECT_THAT(Do("grep opdock_DIR: own/build/CMakeCache.txt"), HasSubstr("sdk/lib/cmake"));
    EXPECT_THAT(Do("cd own && cmake --list-presets"), AllOf(HasSubstr("asan"), HasSubstr("tsan")));
    std::filesystem::remove_all(folder_.path() / "own");
  }
}

TEST_F(Vendor, NeedsNoInstall) {
  Do(Program() + " new-plugin my-npu . --c");
  EXPECT_THAT(Do("cmake --workflow --preset release"), ContainsRegex("MyNpuCube +pass"));
}

TEST_F(Vendor, ConfiguresEachBundledPluginOnItsOwn) {
  const std::string flags = Install();
  for (const PluginInfo& plugin : Runtime(Config::FromEnvironment()).Plugins()) {
    Do("cmake -S " OPDOCK_SOURCE_DIR "/plugins/" + plugin.name + " -B " + plugin.name + flags);
  }
}

TEST_F(Vendor, IsKeptFromMistakes) {
  const std::string folder = folder_.Write("work.txt", "mine").parent_path();
  EXPECT_THAT(Shell(Program() + " new-plugin acme " + folder).output, HasSubstr("an empty folder"));
  EXPECT_THAT(Shell(Program() + " new-plugin 'a b' " + folder + "/new").output,
              HasSubstr("is no name for a plugin"));
  EXPECT_FALSE(std::filesystem::exists(folder + "/new"));
}

}  // namespace
}  // namespace opdock::testing
