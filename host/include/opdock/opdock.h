// The whole C++ API of the host.
#pragma once

#include <opdock/graph.h>
#include <opdock/log.h>
#include <opdock/model.h>
#include <opdock/profile.h>
#include <opdock/runtime.h>
#include <opdock/session.h>
