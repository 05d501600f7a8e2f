#include "collective.h"

namespace mpi {
namespace {

constexpr int kTag = 0;

// Spells out what a rank is about to do. The hash covers all of it, and the text what fits.
class IntentWriter {
 public:
  void Add(std::string_view text) {
    constexpr uint64_t kFnvPrime = 0x100000001b3;
    for (const char c : text) {
      hash_ = (hash_ ^ static_cast<uint8_t>(c)) * kFnvPrime;
      if (length_ + 1 < text_.size()) text_[length_++] = c;
    }
  }
  void Add(int64_t number) {
    std::array<char, 20> digits{};
    Add({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
  }
  void Add(od::Tensor tensor, Collective::Rows rows) {
    Add(" ");
    Add(od::NameOf(tensor.dtype()));
    Add("[");
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (axis > 0) Add(",");
      if (axis == 0 && rows == Collective::Rows::kFree) {
        Add("?");
      } else {
        Add(tensor.dim(axis));
      }
    }
    Add("]");
  }
  Intent Finish(int64_t amount) const { return {hash_ | 1U, amount, text_}; }

 private:
  uint64_t hash_ = 0xcbf29ce484222325;
  decltype(Intent::description) text_{};
  size_t length_ = 0;
};

// MPI counts in ints.
template <class Byte, class Start>
void InPieces(std::span<Byte> bytes, const Start& start) {
  constexpr size_t kPiece = size_t{1} << 30U;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    CheckMpi(start(bytes.data() + at, static_cast<int>(std::min(kPiece, bytes.size() - at))));
  }
}

}  // namespace

Site::Site(const od::Node& node, std::string_view settings)
    : label(od::Text(node.op(), settings, " '", node.name(), "' of")) {}

Collective::Turn::Turn(const od::Call& call, World& joined) : world(joined) {
  RequireUnfinalized();
  for (int64_t polls = 0;; Pause(++polls)) {
    auto state = World::State::kIdle;
    if (world.state.compare_exchange_strong(state, World::State::kBusy)) return;
    if (state == World::State::kBroken) {
      od::Fail(OD_ABORTED, "an earlier collective was cut short, so the ranks are out of step; ",
               "restart the job from its last checkpoint");
    }
    call.CheckCancelled();
  }
}

Collective::Turn::~Turn() {
  world.state = is_in_step ? World::State::kIdle : World::State::kBroken;
}

Collective::Collective(const od::Call& call, Site& site, Rows rows, int64_t amount)
    : call_(call), world_(*site.world), requests_(site.requests), turn_(call, world_) {
  IntentWriter writer;
  writer.Add(site.label);
  for (int i = 0; i < call.input_count(); ++i) writer.Add(call.input(i), rows);
  world_.intents[rank()] = writer.Finish(amount);
  CheckMpi(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, world_.intents, sizeof(Intent), MPI_BYTE,
                          world_.communicator, NewRequest()));
  Await();
  RequireAgreement();
}

// All ranks see the same intents, and so come to the same verdict.
void Collective::RequireAgreement() {
  const std::span<const Intent> intents(world_.intents, size());
  const auto gone = std::ranges::find(intents, uint64_t{0}, &Intent::fingerprint);
  if (gone != intents.end()) {
    od::Fail(OD_ABORTED, "rank ", gone - intents.begin(), " has exited while others still work");
  }
  for (int other = 1; other < size(); ++other) {
    if (intents[other].fingerprint == intents[0].fingerprint) continue;
    Finish();
    od::Fail(OD_INVALID_ARGUMENT, "the ranks disagree: rank 0 runs ", intents[0].description.data(),
             ", but rank ", other, " runs ", intents[other].description.data(),
             "; all must run the same collectives in the same order");
  }
}

std::span<std::byte> Collective::Stage(size_t bytes) {
  if (bytes > world_.staging_size) {
    delete[] std::exchange(world_.staging, new std::byte[bytes]);
    world_.staging_size = bytes;
  }
  return {world_.staging, bytes};
}

void Collective::Send(std::span<const std::byte> bytes, int to) {
  InPieces(bytes, [&](const std::byte* piece, int count) {
    return MPI_Isend(piece, count, MPI_BYTE, to, kTag, world_.communicator, NewRequest());
  });
}

void Collective::Receive(std::span<std::byte> bytes, int from) {
  InPieces(bytes, [&](std::byte* piece, int count) {
    return MPI_Irecv(piece, count, MPI_BYTE, from, kTag, world_.communicator, NewRequest());
  });
}

void Collective::Broadcast(std::span<std::byte> bytes, int root) {
  InPieces(bytes, [&](std::byte* piece, int count) {
    return MPI_Ibcast(piece, count, MPI_BYTE, root, world_.communicator, NewRequest());
  });
}

void Collective::Await() {
  for (int64_t polls = 0;; Pause(++polls)) {
    int is_done = 0;
    CheckMpi(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done,
                         MPI_STATUSES_IGNORE));
    if (is_done != 0) break;
    call_.CheckCancelled();
  }
  requests_.clear();
}

}  // namespace mpi
