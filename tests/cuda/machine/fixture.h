// Tests that set up the emulated machine, and count what is asked of it.
#pragma once

#include "cuda/emulator/emulator.h"
#include "cuda/models.h"

namespace opdock::testing {

using emulator::Machine;

class Emulated : public ::testing::Test {
 protected:
  ~Emulated() override { machine = {}; }

  Machine::Counts CountsOf(const std::function<void()>& action) {
    machine.counts = {};
    action();
    return machine.counts;
  }

  Machine& machine = emulator::TheMachine();
};

}  // namespace opdock::testing
