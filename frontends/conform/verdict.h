// What came of one case.
#pragma once

#include <cstdint>
#include <string>

namespace opdock::conform {

struct Verdict {
  enum class Kind : uint8_t {
    kPassed,
    kUncompared,  // passed all checks but the comparison, for which there is no reference kernel
    kRefused,     // as it should; on its own, that says nothing about the kernel's results
    kHeld,        // to a rule that is not about values, such as not to leak
    kTimed,
    kSkipped,
    kFailed,
  };

  static Verdict Failed(std::string why) { return {Kind::kFailed, std::move(why)}; }
  static Verdict Skipped(std::string why) { return {Kind::kSkipped, std::move(why)}; }

  Kind kind = Kind::kPassed;
  std::string note;
};

}  // namespace opdock::conform
