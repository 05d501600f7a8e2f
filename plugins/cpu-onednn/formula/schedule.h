// How to evaluate a formula for one set of shapes.
//
// Results of one size make a stage, which goes through its tensors once, a block at a time. Values
// that only the stage needs live in registers: block-sized pieces of the L1 cache.
#pragma once

#include <opdock/plugin/broadcast.hpp>
#include "formula/summaries.h"

namespace tuned {

struct Schedule {
  static constexpr int64_t kRegisterFloats = 5120;  // of all registers together

  // Where a block of a value is.
  struct Place {
    enum Kind : uint8_t {
      kRegister,
      kTensor,
      kRow,   // a tensor that repeats with each row
      kPart,  // a part of each row of a tensor
    };
    Kind kind;
    int index;  // of the register, or of the value
  };
  struct Step {
    Operation operation;
    Place a, b, result;
  };
  // Fills a register with a value that is broadcast.
  struct Broadcast {
    int value;
    int target;
    od::Broadcast<2> walk;  // the value is its second operand
    bool is_invariant;      // it serves every block
    int64_t period;         // the value's count
  };
  // Hands a block to a summary, after the steps.
  struct Drain {
    int summary;
    Place place;
  };
  struct Stage {
    int64_t count = 0;
    int64_t row = 0;  // blocks do not cross rows
    int64_t block = 0;
    int64_t grain = 0;  // in blocks
    std::vector<Broadcast> broadcasts;
    std::vector<Step> steps;
    std::vector<Drain> drains;
    std::vector<int> streams;  // values too large for the caches, which are fetched a block ahead
  };

  Schedule() = default;
  // `input_dims` has an entry for each value that comes from an input. Throws if the shapes do not
  // fit.
  Schedule(Formula formula, std::vector<od::DimVector> input_dims);

  std::vector<od::DimVector> dims;  // of each value, as far as it is computed
  std::vector<SummaryShape> summaries;
  std::vector<Stage> stages;       // smallest first
  std::vector<int> passed_on;      // results that a later stage needs, and that are not kept
  std::vector<uint64_t> reusable;  // for each output, the inputs that it may overwrite
};

}  // namespace tuned
