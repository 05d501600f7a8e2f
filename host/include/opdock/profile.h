// What to do with the spans of traced runs.
#pragma once

#include <opdock/session.h>

namespace opdock {

// In the Trace Event format, which Perfetto and chrome://tracing open.
void WriteTrace(std::span<const Span> spans, const std::filesystem::path& file);

// A table of the `count` nodes that took longest in all, with their plugins.
std::string CostliestNodes(std::span<const Span> spans, size_t count = 15);

}  // namespace opdock
