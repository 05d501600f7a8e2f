// Moves the bytes of many tensors between memory and data files, on all threads.
//
// Large tensors are cut, and small neighbours gathered, into batches that fit a core's cache. A
// batch is one system call, and is checksummed while it is there, so memory is crossed once.
#pragma once

#include <functional>
#include <opdock/plugin/call.hpp>

#include "crc.h"
#include "file_system.h"

namespace checkpoint {

class Transfer {
 public:
  // Takes bytes that have no place in memory: those of range `range`, from `position` in it. It is
  // called on any thread. Pieces never split an element.
  using Sink = std::function<void(size_t range, uint64_t position, std::string_view bytes)>;

  // Queues a range of a file. Ranges are numbered from 0, and batch best in the order of the file.
  // When reading, null `memory` sends the bytes to the sink.
  void Add(const fs::File& file, uint64_t offset, uint64_t size, char* memory);

  // These return the checksum of each range.
  std::vector<Crc> Write(const od::Call& call);
  std::vector<Crc> Read(const od::Call& call, const Sink& sink);

 private:
  struct Piece {
    size_t range;
    uint64_t position;
    char* memory;
    size_t size;
    Crc crc;
  };
  struct Batch {
    const fs::File* file;
    uint64_t offset;
    size_t size;
    size_t first_piece;
    size_t piece_count;
  };

  std::span<Piece> PiecesOf(const Batch& batch);
  void ForEachRun(const od::Call& call,
                  const std::function<void(std::span<const Batch>, int worker)>& body) const;
  std::vector<Crc> JoinChecksums() const;

  std::vector<Piece> pieces_;
  std::vector<Batch> batches_;
  size_t range_count_ = 0;
};

}  // namespace checkpoint
