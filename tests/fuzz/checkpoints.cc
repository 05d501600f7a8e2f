// Checksums would stop nearly every mutation at the door, so these targets add the right ones.

#include <isa-l/crc.h>

#include "checkpoint/coding.h"
#include "targets.h"

namespace opdock::fuzz {
namespace {

using checkpoint::BytesOf;
using checkpoint::PutVarint;

std::vector<Tensor> RunOp(const std::string& op, const std::vector<Tensor>& inputs,
                          const Attrs& attrs = {}) {
  return testing::RunOp(op, inputs, attrs, Confined());
}

// A block of the keys and values that alternate in `entries`, with its type byte.
std::string Block(std::span<const std::string> entries) {
  std::string block;
  for (; entries.size() >= 2; entries = entries.subspan(2)) {
    PutVarint(block, 0);
    PutVarint(block, entries[0].size());
    PutVarint(block, entries[1].size());
    block += entries[0] + entries[1];
  }
  return block.append(BytesOf(uint32_t{0})).append(BytesOf(uint32_t{1})) + '\0';
}

// Returns the block's handle.
std::string AppendBlock(std::string& file, std::string block) {
  std::string handle;
  PutVarint(handle, file.size());
  PutVarint(handle, block.size() - 1);
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(block.data()),
                                    static_cast<int>(block.size()), ~0U);
  file.append(block).append(BytesOf(uint32_t{std::rotr(crc, 15) + 0xA282EAD8}));
  return handle;
}

// Without an `index`, the table gets a sound one.
std::string TableOf(const std::string& block, const std::string& index) {
  std::string file;
  const std::string handle = AppendBlock(file, block);
  std::string footer =
      handle + AppendBlock(file, index.empty() ? Block({{"\xff", handle}}) : index);
  footer.resize(40);
  return file + footer.append(BytesOf(uint64_t{0xDB4775248B80FB57}));
}

Tensor Restore(const std::string& path, std::string_view name, const std::string& spec,
               DType dtype) {
  return RunOp("RestoreV2",
               {Tensor::Scalar(path), Tensor::Strings({1}, {std::string(name)}),
                Tensor::Strings({1}, {spec})},
               {{"dtypes", std::vector{dtype}}})[0];
}

void RestoreAll(const std::string& path) {
  const std::vector<Tensor> list = RunOp("ListCheckpoint", {Tensor::Scalar(path)});
  RunOp("VerifyCheckpoint", {Tensor::Scalar(path)});
  for (int64_t i = 0; i < list[0].size(); ++i) {
    Restore(path, list[0].values<String>()[i], "", DType{list[1].values<int32_t>()[i]});
  }
}

// As a V1 file and as a V2 index. One of the two must work.
void Open(const std::string& table, const std::string& data) {
  Folder().Write("v2.index", table);
  Folder().Write("v2.data-00000-of-00001", data);
  if (Succeeds([&] { RestoreAll(Folder().Write("v1", table)); })) return;
  RestoreAll(Folder().path() / "v2");
}

}  // namespace

// A data file, a block, and an index block. Without a block, the first is the whole table.
void Table(std::string_view input) {
  const std::vector<std::string> parts = PartsOf(input, 3);
  Open(parts[1].empty() ? parts[0] : TableOf(parts[1], parts[2]), parts[0]);
}

// A data file, and then keys and values in turn.
void Bundle(std::string_view input) {
  const std::vector<std::string> parts = PartsOf(input, 1);
  Open(TableOf(Block(std::span(parts).subspan(1)), ""), parts[0]);
}

// Two slices to save, each of shape [2,3], and one to restore.
void SliceSpec(std::string_view input) {
  const std::vector<std::string> specs = PartsOf(input, 3);
  const Tensor values = Tensor::Of<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  for (const std::string op : {"SaveV2", "SaveSlices"}) {
    const std::string path = Folder().path() / op;
    RunOp(op, {Tensor::Scalar(path), Tensor::Strings({2}, {"t", "t"}),
               Tensor::Strings({2}, {specs[0], specs[1]}), values, values});
    const Tensor restored = Restore(path, "t", specs[2], DType::kInt32);
    for (const int32_t value : restored.values<int32_t>()) {
      if (value < 1 || value > 6) throw Error(Code::kInternal, "a restored value was never saved");
    }
  }
}

}  // namespace opdock::fuzz
