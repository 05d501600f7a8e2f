// Replays corpus/: the fuzzer's seeds, and an input for each kind of fault that it has found.

#include "targets.h"

namespace opdock::fuzz {
namespace {

TEST(Corpus, GoodInputsAreTakenAndBadOnesRefused) {
  for (const auto& [name, target] : Targets()) {
    int count = 0;
    for (const std::filesystem::path& file :
         std::filesystem::directory_iterator(OPDOCK_SOURCE_DIR "/tests/fuzz/corpus/" + name)) {
      SCOPED_TRACE(file);
      const std::string input = testing::ReadFile(file);
      if (file.filename().string().starts_with("bad-")) {
        EXPECT_FALSE(Succeeds([&] { target(input); }));
      } else {
        EXPECT_NO_THROW(target(input));
      }
      ++count;
    }
    EXPECT_GT(count, 0) << name;
  }
}

}  // namespace
}  // namespace opdock::fuzz
