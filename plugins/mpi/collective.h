// One meeting of all ranks: first they check that they mean the same, then they exchange bytes.
#pragma once

#include <opdock/plugin/call.hpp>
#include <opdock/plugin/inference.hpp>

#include "world.h"

namespace mpi {

// The flags of an op that all ranks must run.
inline constexpr uint32_t kCollective = OD_OP_STATEFUL | OD_OP_EXTERNAL;

// Each output has the shape of its input.
inline void SameShapes(od::Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(i));
}

// What a kernel keeps between its collectives.
struct Site {
  Site(const od::Node& node, std::string_view settings);

  World* world = &World::Join();
  std::string label;  // the node and its settings, which all ranks must share
  std::vector<MPI_Request> requests;
};

// Every wait ends when the run is cancelled or past its deadline. The ranks are then out of step
// for good, so all later collectives of the process fail at once.
class Collective {
 public:
  enum class Rows : uint8_t { kEqual, kFree };

  // Waits for all ranks. If they differ in the site or in their inputs' dtypes and shapes, all of
  // them fail and stay in step. kFree leaves the first axis out of that check.
  Collective(const od::Call& call, Site& site, Rows rows = Rows::kEqual, int64_t amount = 0);

  int rank() const { return world_.rank; }
  int size() const { return world_.size; }
  // What that rank passed to the constructor.
  int64_t amount(int rank) const { return world_.intents[rank].amount; }

  // The only memory that may be sent or received, because it outlives a failed run. Call it once.
  std::span<std::byte> Stage(size_t bytes);
  // These start a transfer, and Await finishes all that were started.
  void Send(std::span<const std::byte> bytes, int to);
  void Receive(std::span<std::byte> bytes, int from);
  void Broadcast(std::span<std::byte> bytes, int root);
  void Await();

  // Says that this rank has made all its transfers.
  void Finish() { turn_.is_in_step = true; }

 private:
  // The process's right to call MPI.
  struct Turn {
    Turn(const od::Call& call, World& joined);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    World& world;
    bool is_in_step = false;
  };

  MPI_Request* NewRequest() { return &requests_.emplace_back(MPI_REQUEST_NULL); }
  void RequireAgreement();

  const od::Call& call_;
  World& world_;
  std::vector<MPI_Request>& requests_;
  Turn turn_;
};

}  // namespace mpi
