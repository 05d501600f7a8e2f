// MpiBroadcast and MpiAllGather, which move elements without looking at them.

#include <opdock/plugin.hpp>

#include <cstring>

#include "collective.h"

namespace mpi {
namespace {

// Elements travel as they are, except that a string is its length and then its bytes.
size_t PackedSize(od::Tensor tensor) {
  if (tensor.dtype() != OD_STRING) return tensor.byte_size();
  size_t size = 0;
  for (const std::string_view text : od::In<od::String>(tensor)) {
    size += sizeof(uint64_t) + text.size();
  }
  return size;
}

std::byte* Pack(od::Tensor tensor, std::byte* next) {
  if (tensor.dtype() != OD_STRING) return std::copy_n(tensor.bytes(), tensor.byte_size(), next);
  for (const std::string_view text : od::In<od::String>(tensor)) {
    const uint64_t length = text.size();
    std::memcpy(next, &length, sizeof length);
    next = std::ranges::copy(std::as_bytes(std::span(text)), next + sizeof length).out;
  }
  return next;
}

const std::byte* Unpack(const od::Call& call, const std::byte* next, od::MutableTensor tensor) {
  if (tensor.dtype() != OD_STRING) {
    std::copy_n(next, tensor.byte_size(), tensor.mutable_bytes());
    return next + tensor.byte_size();
  }
  for (od::String& text : od::Out<od::String>(tensor)) {
    uint64_t length = 0;
    std::memcpy(&length, next, sizeof length);
    text = call.Keep({reinterpret_cast<const char*>(next + sizeof length), length});
    next += sizeof length + length;
  }
  return next;
}

class Broadcast {
 public:
  explicit Broadcast(const od::Node& node) : site_(node, od::Text("(", node.Int("root"), ")")) {
    od::Require(node.Int("root") < site_.world->size, "root is ", node.Int("root"),
                ", but the job has only ", site_.world->size, " ranks");
    root_ = static_cast<int>(node.Int("root"));
    for (const od_dtype dtype : node.TypeList("T")) {
      od::Require(dtype != OD_RESOURCE && dtype != OD_VARIANT, "a ", od::NameOf(dtype),
                  " cannot leave its process");
    }
  }

  void operator()(od::Call& call) {
    size_t size = 0;
    for (int i = 0; i < call.input_count(); ++i) size += PackedSize(call.input(i));
    Collective job(call, site_, Collective::Rows::kEqual, static_cast<int64_t>(size));
    const bool is_root = job.rank() == root_;
    const std::span<std::byte> bytes = job.Stage(job.amount(root_));
    std::byte* end = bytes.data();
    for (int i = 0; is_root && i < call.input_count(); ++i) end = Pack(call.input(i), end);
    job.Broadcast(bytes, root_);
    job.Await();
    job.Finish();

    const std::byte* next = bytes.data();
    for (int i = 0; i < call.input_count(); ++i) {
      if (is_root) {
        call.Share(i, call.input(i));
      } else {
        next = Unpack(call, next, call.Output(i, call.input(i).dims()));
      }
    }
  }

 private:
  Site site_;
  int root_ = 0;
};

class AllGather {
 public:
  explicit AllGather(const od::Node& node) : site_(node, "") {}

  void operator()(od::Call& call, od::Tensor input) {
    // A scalar is refused only after the meeting, so that no rank is left waiting.
    Collective job(call, site_, Collective::Rows::kFree, input.rank() > 0 ? input.dim(0) : 0);
    if (input.rank() == 0) job.Finish();
    od::Require(input.rank() > 0, "input must have rows, but is a scalar");

    od::DimVector dims(input.dims());
    dims[0] = 0;
    for (int rank = 0; rank < job.size(); ++rank) {
      od::Require(!__builtin_add_overflow(dims[0], job.amount(rank), dims.data()), "too many rows");
    }
    const od::MutableTensor output = call.Output(0, dims);
    const size_t row_size = dims[0] > 0 ? output.byte_size() / dims[0] : 0;
    const std::span<std::byte> all = job.Stage(output.byte_size());
    std::span<std::byte> rest = all;
    for (int rank = 0; rank < job.size(); ++rank) {
      const std::span<std::byte> rows = rest.first(job.amount(rank) * row_size);
      rest = rest.subspan(rows.size());
      if (rank != job.rank()) {
        job.Receive(rows, rank);
        continue;
      }
      Pack(input, rows.data());
      for (int distance = 1; distance < job.size(); ++distance) {
        job.Send(rows, (rank + distance) % job.size());
      }
    }
    job.Await();
    job.Finish();
    Unpack(call, all.data(), output);
  }

 private:
  Site site_;
};

void GatheredShape(od::Inference& node) {
  if (!node.shape(0).has_rank()) return;
  std::vector<int64_t> dims = node.shape(0).dims();
  od::Require(!dims.empty(), "input must have rows, but is a scalar");
  dims[0] = od::kUnknown;
  node.Set(0, dims);
}

}  // namespace

void RegisterCollectivesCopies(od::Plugin& plugin) {
  plugin.Op("MpiBroadcast(inputs: T) -> (outputs: T) {T: list(type) >= 1; root: int >= 0 = 0}",
            {"Gives every rank the inputs of rank `root`.", SameShapes, nullptr, kCollective});
  plugin.Op("MpiAllGather(input: T) -> (output: T) {T: type in [numeric,bool]}",
            {"Joins the rows of all ranks, in the order of the ranks.", GatheredShape, nullptr,
             kCollective});
  plugin.Kernel<Broadcast>("MpiBroadcast");
  plugin.Kernel<AllGather>("MpiAllGather");
}

}  // namespace mpi
