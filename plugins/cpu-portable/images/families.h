// The op families that work on images and boxes.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterCrops(od::Plugin& plugin);
void RegisterPixels(od::Plugin& plugin);
void RegisterResize(od::Plugin& plugin);
void RegisterSuppression(od::Plugin& plugin);

}  // namespace portable
