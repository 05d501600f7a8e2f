// The command line of `opdock serve`, which is tensorflow_model_server's with some more flags.
#pragma once

#include "serve/core/settings.h"

namespace opdock::serve {

// Exits after printing the help or the version, and with 2 for wrong usage.
Settings ParseFlags(int argc, char** argv);

}  // namespace opdock::serve
