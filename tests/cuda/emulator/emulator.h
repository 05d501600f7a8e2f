// A stand-in for the CUDA runtime, cuBLAS and cuDNN, compiled against NVIDIA's headers.
//
// It is as late as a GPU may be: queued work runs only when someone waits for it, so a missing wait
// gives wrong numbers. New memory holds NaNs. Calls that break a documented rule fail.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

namespace emulator {

// For a test to set and read while nothing runs.
struct Machine {
  int driver_version = CUDART_VERSION;
  int gpus = 2;
  int major = 9;
  size_t memory = size_t{4} << 30U;
  bool can_capture = true;
  bool can_launch_graphs = true;
  bool cublas_fails = false;
  bool cudnn_has_room = true;
  bool computes = true;  // if not, work is checked and counted, which is quick for large models
  bool is_lost = false;  // as after an illegal address: no more work is taken

  struct Counts {
    int64_t allocations = 0;
    int64_t launches = 0;  // of single kernels, outside graphs
    int64_t graph_launches = 0;
    int64_t waits = 0;    // of the host, for work that was not yet done
    int64_t kernels = 0;  // that ran, in graphs too
    int64_t uploads = 0;
    int64_t bytes_up = 0;
    int64_t bytes_down = 0;
    int64_t cudnn_calls = 0;
    int64_t tf32_calls = 0;
  } counts;
};
Machine& TheMachine();

// For the libraries.
bool IsDeviceMemory(const void* first, size_t bytes);
cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work);

// `entry` is a gpu::HostKernel.
void RunGrid(const void* entry, const void* args, dim3 grid, size_t shared_bytes);

}  // namespace emulator
