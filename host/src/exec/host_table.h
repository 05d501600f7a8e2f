// The od_host table is filled in parts, each beside the code that it exposes.
#pragma once

#include <opdock/plugin.h>

namespace opdock::internal {

void AddInferenceEntries(od_host& host);
void AddGradientEntries(od_host& host);
void AddClaimEntries(od_host& host);
void AddCallEntries(od_host& host);
void AddFileEntries(od_host& host);
void AddRecordEntries(od_host& host);

}  // namespace opdock::internal
