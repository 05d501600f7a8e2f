// Attaches a runtime's journal, profile and shadow to a session.
#pragma once

#include "exec/observer.h"
#include "services/runtime_state.h"

namespace opdock::internal {

// The runtime must outlive it.
std::unique_ptr<SessionObserver> MakeSessionServices(RuntimeState& runtime);

}  // namespace opdock::internal
