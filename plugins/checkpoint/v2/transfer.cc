#include "v2/transfer.h"

namespace checkpoint {
namespace {

constexpr size_t kBatchSize = size_t{256} << 10U;
// A thread takes a run of batches. Long runs keep two threads from faulting in one huge page.
constexpr int64_t kLongestRun = 16;
// Batches between two checks for cancellation.
constexpr size_t kWaveSize = 2048;

using Parts = std::array<iovec, fs::File::kMaxParts>;

}  // namespace

void Transfer::Add(const fs::File& file, uint64_t offset, uint64_t size, char* memory) {
  for (uint64_t position = 0; position < size; position += kBatchSize) {
    const size_t piece_size = std::min(kBatchSize, size - position);
    const auto can_join = [&](const Batch& batch) {
      return batch.file == &file && batch.offset + batch.size == offset + position &&
             batch.size + piece_size <= kBatchSize && batch.piece_count < fs::File::kMaxParts;
    };
    if (batches_.empty() || !can_join(batches_.back())) {
      batches_.push_back({&file, offset + position, 0, pieces_.size(), 0});
    }
    batches_.back().size += piece_size;
    ++batches_.back().piece_count;
    pieces_.push_back(
        {range_count_, position, memory == nullptr ? nullptr : memory + position, piece_size});
  }
  ++range_count_;
}

std::vector<Crc> Transfer::Write(const od::Call& call) {
  ForEachRun(call, [&](std::span<const Batch> run, int /*worker*/) {
    Parts parts;
    for (const Batch& batch : run) {
      iovec* part = parts.data();
      for (Piece& piece : PiecesOf(batch)) {
        piece.crc = Crc({piece.memory, piece.size});
        *part++ = {piece.memory, piece.size};
      }
      batch.file->Write(batch.offset, std::span(parts.data(), part));
    }
    const uint64_t end = run.back().offset + run.back().size;
    run.front().file->StartWriteback(run.front().offset, end - run.front().offset);
  });
  return JoinChecksums();
}

std::vector<Crc> Transfer::Read(const od::Call& call, const Sink& sink) {
  std::vector<std::vector<char>> buffers(call.threads());
  ForEachRun(call, [&](std::span<const Batch> run, int worker) {
    std::vector<char>& buffer = buffers[worker];
    Parts parts;
    for (const Batch& batch : run) {
      const std::span<Piece> pieces = PiecesOf(batch);
      const auto for_each_place = [&](const auto& visit) {
        size_t offset = 0;
        for (Piece& piece : pieces) {
          if (piece.memory == nullptr && buffer.size() < batch.size) buffer.resize(batch.size);
          visit(piece, piece.memory != nullptr ? piece.memory : &buffer[offset]);
          offset += piece.size;
        }
      };
      iovec* part = parts.data();
      for_each_place([&](const Piece& piece, char* place) { *part++ = {place, piece.size}; });
      batch.file->Read(batch.offset, std::span(parts.data(), part));
      for_each_place([&](Piece& piece, const char* place) {
        piece.crc = Crc({place, piece.size});
        if (piece.memory == nullptr) sink(piece.range, piece.position, {place, piece.size});
      });
    }
  });
  return JoinChecksums();
}

std::span<Transfer::Piece> Transfer::PiecesOf(const Batch& batch) {
  return std::span(pieces_).subspan(batch.first_piece, batch.piece_count);
}

void Transfer::ForEachRun(const od::Call& call,
                          const std::function<void(std::span<const Batch>, int)>& body) const {
  for (std::span<const Batch> rest = batches_; !rest.empty();) {
    call.CheckCancelled();
    const std::span<const Batch> wave = rest.first(std::min(rest.size(), kWaveSize));
    const int64_t count = std::ssize(wave);
    const int64_t run = std::clamp<int64_t>(count / (8 * call.threads()), 2, kLongestRun);
    call.ParallelFor(count, run, [&](int64_t begin, int64_t end, int worker) {
      body(wave.subspan(begin, end - begin), worker);
    });
    rest = rest.subspan(wave.size());
  }
}

std::vector<Crc> Transfer::JoinChecksums() const {
  std::vector<Crc> checksums(range_count_);
  for (const Piece& piece : pieces_) checksums[piece.range].Join(piece.crc, piece.size);
  return checksums;
}

}  // namespace checkpoint
