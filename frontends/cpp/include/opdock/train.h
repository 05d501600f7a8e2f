// The training layer, with the op builders under it. docs/training.md is its manual.
#pragma once

#include <opdock/events.h>
#include <opdock/opdock.h>
#include <opdock/ops.h>
#include <opdock/records.h>
#include <opdock/train/examples.h>
#include <opdock/train/minimize.h>
#include <opdock/train/ranks.h>
#include <opdock/train/saver.h>
#include <opdock/train/variables.h>
