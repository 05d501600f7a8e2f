// For kernels whose time grows faster than their memory, and which change no state.
#pragma once

#include <opdock/plugin/call.hpp>

namespace portable {

// ParallelFor with the same chunks, which ends early if the run is cancelled or past its deadline.
template <class Body>
void CancellableFor(od::Call& call, int64_t count, int64_t grain, const Body& body) {
  // Threads meet for each check, so there must be many chunks between two.
  constexpr int64_t kChunksPerThread = 64;
  const int64_t stretch = std::max<int64_t>(grain, 1) * kChunksPerThread * call.threads();
  for (int64_t first = 0; first < count; first += stretch) {
    if (first > 0) call.CheckCancelled();
    call.ParallelFor(std::min(stretch, count - first), grain,
                     [&](int64_t begin, int64_t end, [[maybe_unused]] int worker) {
                       if constexpr (std::is_invocable_v<Body, int64_t, int64_t, int>) {
                         body(first + begin, first + end, worker);
                       } else {
                         body(first + begin, first + end);
                       }
                     });
  }
}

}  // namespace portable
