#pragma once

#include "serve/core/call.h"

namespace opdock::serve {

// Replaces the call's body by what it unpacks to, within the limits on a request.
void Gunzip(Call& call, const Limits& limits);

}  // namespace opdock::serve
