// The op families that work on images and boxes.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineImageOps(od::Plugin& plugin);

}  // namespace std_ops
