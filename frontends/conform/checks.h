// The ways in which a case is judged.
#pragma once

#include <functional>

#include "conform/conform.h"
#include "conform/generator.h"
#include "conform/probe.h"
#include "conform/verdict.h"

namespace opdock::conform {

// What the plugin under test is called in its runtime.
inline constexpr const char* kTested = "tested";

PluginConfig ConfigOfTested(const Options& options);
Config ConfigOfReference(const Options& options);

// The plugin under test, behind a probe, and a runtime without it.
struct Harness {
  Harness(const Options& chosen, Runtime reference_runtime);

  const Options& options;
  Runtime reference;
  Probe probe;
  std::optional<Runtime> tested;
  Ops ops;
};

// Is told the graph and the shapes of a case before the plugin sees them.
using Announce = std::function<void(const std::string&)>;

// In each, `op` is the op whose node the plugin must run, or kClaims. `other` is another variant.

// Against the reference, if it has a kernel, and against a second run on one thread. Then the warm
// kernel gets `other`, if given, and may write over its inputs.
Verdict CheckResults(Harness& harness, const std::string& op, const Case& test, const Case* other);
Verdict CheckGradient(Harness& harness, const std::string& op, const Case& test, Random random);
Verdict CheckHostile(Harness& harness, const std::string& op, const Case& test, Random random,
                     const Announce& announce);
Verdict CheckConcurrency(Harness& harness, const std::string& op,
                         const std::vector<Case>& variants);
Verdict CheckLeaks(Harness& harness, const std::string& op, const Case& test);
Verdict Time(Harness& harness, const std::string& op, const Case& test);

inline constexpr const char* kClaimsNothing = "it claims none of the graphs that it was shown";
bool IsClaimed(const Placement& placement);
// Whether the reference lacks the op or a kernel.
bool IsMissing(const Outcome& outcome);
// How two outcomes differ, or nothing.
std::string Mismatch(const Outcome& got, const Outcome& wanted, const Tolerance& tolerance);
// For those. Why the plugin would not run the node, or nothing if it would.
std::string Declined(Trial& trial, const std::string& op);
// The error that the declared precision allows, or 0.
double DeclaredTolerance(const Options& options);

// In device.cc.
Verdict CheckDevice(const od_host& host, const od_device& device, std::string_view part);
// Gives a number that rises as the device's memory fills, or else always 0. The ABI has no count,
// but where an allocator hands out the same handle again, a higher one means that more is in use.
std::function<int64_t()> WatermarkOf(const od_host& host, const od_device& device);
inline constexpr std::array kDeviceParts = {"copies", "events", "streams"};

}  // namespace opdock::conform
