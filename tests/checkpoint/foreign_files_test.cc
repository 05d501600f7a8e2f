// Files that opdock did not write as they are: damaged ones, and those of other writers.

#include <bit>

#include "checkpoint/fixture.h"

namespace opdock::testing {
namespace {

using enum DType;

// A writer of the format that shares nothing with the plugin's, and checks nothing.

std::string Varint(uint64_t value) {
  const auto low = static_cast<char>(value & 0x7fU);
  return value < 0x80 ? std::string{low} : static_cast<char>(low | 0x80) + Varint(value >> 7U);
}

std::string Fixed(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

std::string MaskedCrc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ (0x82F63B78 * (crc & 1U));
  }
  return Fixed(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string Number(int field, int64_t value) { return Varint(field * 8) + Varint(value); }

std::string Nested(int field, const std::string& bytes) {
  return Varint(field * 8 + 2) + Varint(bytes.size()) + bytes;
}

// The entry of a vector that is all of `data`.
std::string Entry(DType dtype, int64_t length, const std::string& data) {
  return Number(1, static_cast<int>(dtype)) + Nested(2, Nested(2, Number(1, length))) +
         Number(5, std::ssize(data)) + "\x35" + MaskedCrc(data);
}

using Rows = std::vector<std::pair<std::string, std::string>>;

// One data block for each row.
std::string Table(const Rows& rows, bool is_snappy = false) {
  std::string file;
  const auto add_block = [&](const Rows& entries) {
    std::string block;
    for (const auto& [key, value] : entries) {
      block.append(Varint(0)).append(Varint(key.size())).append(Varint(value.size()));
      block.append(key).append(value);
    }
    block += Fixed(0) + Fixed(1);
    // Snappy's form for one literal of up to 60 bytes.
    if (is_snappy) block = Varint(block.size()) + static_cast<char>((block.size() - 1) * 4) + block;
    std::string handle = Varint(file.size()) + Varint(block.size());
    block += static_cast<char>(is_snappy);
    file += block + MaskedCrc(block);
    return handle;
  };
  Rows index;
  for (const auto& row : rows) index.emplace_back(row.first, add_block({row}));
  std::string footer = add_block({});
  footer += add_block(index);
  footer.resize(40);
  return file + footer + FromHex("57fb808b247547db");
}

class ForeignFiles : public Checkpoints {
 protected:
  void WriteBundle(const std::string& entry, const std::string& data,
                   const std::string& header = "", bool is_snappy = false) const {
    folder_.Write("model.index", Table({{"", Number(1, 1) + header}, {"w", entry}}, is_snappy));
    folder_.Write(std::string("model") + kData, data);
  }
};

TEST_F(ForeignFiles, ReadsSnappyBlocksPaddingAndBigEndianNumbers) {
  const std::string data = FromHex("0102 0304");
  WriteBundle(Entry(kInt16, 2, data) + Number(4, 3), "pad" + data, "", true);
  ExpectHolds("model", {{"w", Tensor::Of<int16_t>({2}, {0x0201, 0x0403})}});
  WriteBundle(Entry(kInt16, 2, data), data, Number(2, 1));
  ExpectHolds("model", {{"w", Tensor::Of<int16_t>({2}, {0x0102, 0x0304})}});
}

TEST_F(ForeignFiles, RefusesAVersionThatNeedsANewerReader) {
  for (const std::string& version : {Number(2, 2), Number(3, 1)}) {
    WriteBundle(Entry(kInt8, 1, "x"), "x", Nested(3, version));
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"model.index", "version"},
                      [&] { Restore("model", "w", kInt8); }));
  }
}

TEST_F(ForeignFiles, AllocatesNothingForSizesThatTheFileCannotBack) {
  constexpr int64_t kHuge = int64_t{1} << 50U;
  const auto slice = [](int64_t start, int64_t length) {
    return Nested(7, Nested(1, Number(1, start) + Number(2, length)));
  };
  for (const DType dtype : {kInt8, kString}) {
    for (const std::string& entry :
         {Entry(dtype, kHuge, "data"), Entry(dtype, kHuge, "") + Number(5, kHuge),
          Entry(dtype, kHuge, "") + Number(5, kHuge + 4), Entry(dtype, -4, "data"),
          Entry(dtype, 4, "data") + Number(4, INT64_MAX), Entry(dtype, 4, "data") + Number(4, -1),
          Entry(dtype, 4, "data") + Number(3, 1), Entry(dtype, kHuge, "") + slice(0, kHuge),
          Entry(dtype, 4, "") + slice(2, INT64_MAX), std::string("\xff")}) {
      WriteBundle(entry, "data");
      EXPECT_TRUE(Fails(Code::kDataLoss, {"'w'", "model."}, [&] { Restore("model", "w", dtype); }));
    }
  }
  const std::string tensor = Nested(1, "w") + Nested(2, Nested(2, Number(1, kHuge))) + Number(3, 1);
  folder_.Write("v1", Table({{"", Nested(1, Nested(1, tensor))}}));
  EXPECT_TRUE(Fails(Code::kDataLoss, {"'w'", "too small"}, [&] { Restore("v1", "w", kFloat32); }));
}

TEST_F(ForeignFiles, ReportsDamageInALaterIndexBlock) {
  WriteBundle(Entry(kInt8, 1, "x"), "x");
  std::string index = ReadFile(Path("model.index"));
  index[index.find('w') + 1] ^= 1;
  folder_.Write("model.index", index);
  EXPECT_TRUE(Fails(Code::kDataLoss, {"model.index"}, [&] { Restore("model", "w", kInt8); }));
  EXPECT_TRUE(Refuses(Code::kDataLoss, {"model.index"}, [&] { Merge({"model"}, "merged"); }));
}

TEST_F(ForeignFiles, MergeDropsAnInputWithoutEntries) {
  folder_.Write("empty.index", Table({{"", Number(1, 1)}}));
  folder_.Write(std::string("empty") + kData, "");
  WriteBundle(Entry(kInt8, 1, "\7"), "\7");
  Merge({"empty", "model"}, "merged");
  EXPECT_THAT(Names(), ::testing::ElementsAre(std::string("merged") + kData, "merged.index"));
  ExpectHolds("merged", {{"w", Tensor::Of<int8_t>({1}, {7})}});
}

TEST_F(ForeignFiles, ChecksAllOfAStoredTensorEvenForOneSlice) {
  Save("model", {{"w", Noise(kInt8, {700'000})}});
  std::string data = ReadFile(Path("model") + kData);
  data[600'000] ^= 1;
  folder_.Write(std::string("model") + kData, data);
  EXPECT_TRUE(Fails(Code::kDataLoss, {"'w'", kData, "checksum"},
                    [&] { Restore("model", "w", kInt8, "700000 0,5"); }));
}

}  // namespace
}  // namespace opdock::testing
