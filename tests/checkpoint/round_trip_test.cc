// What is saved comes back, in both formats, whole and in slices.

#include <sys/resource.h>

#include <csignal>
#include <random>

#include "checkpoint/fixture.h"

namespace opdock::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;

std::vector<DType> DTypesOf(const std::string& op) {
  std::vector dtypes = {kFloat32,    kFloat64, kFloat16, kInt8,  kInt16,  kInt32,
                        kInt64,      kUInt8,   kUInt16,  kBool,  kString, kComplex64,
                        kComplex128, kQInt8,   kQUInt8,  kQInt32};
  if (op != "SaveV2") return dtypes;
  dtypes.insert(dtypes.end(),
                {kBFloat16, kUInt32, kUInt64, kQInt16, kQUInt16, kFloat8E5M2, kFloat8E4M3FN,
                 kFloat8E4M3FNUZ, kFloat8E4M3B11FNUZ, kFloat8E5M2FNUZ, kInt4, kUInt4});
  return dtypes;
}

class BothFormats : public Checkpoints, public ::testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, BothFormats, ::testing::Values("SaveV2", "SaveSlices"),
                         [](const auto& test) { return test.param; });

TEST_P(BothFormats, LoadsAMatrixInANewOrder) {
  const Tensor old = Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  Save("model", {Part("m", old, {{0, 1}, {0, 2}}), Part("m", old, {{1, 2}, {0, 2}})}, GetParam());
  const auto load = [&](const std::vector<int64_t>& rows, const std::vector<float>& fresh) {
    return RunOp(
        "LoadAndRemapMatrix",
        {Tensor::Scalar(Path("model")), Tensor::Scalar(std::string("m")), Tensor::Of({3}, rows),
         Tensor::Of<int64_t>({2}, {1, -1}), Tensor::Of({std::ssize(fresh)}, fresh)},
        {{"num_rows", 3}, {"num_cols", 2}})[0];
  };
  EXPECT_TRUE(
      Same(load({2, -1, 0}, {10, 20, 30, 40}), Tensor::Of<float>({3, 2}, {6, 10, 20, 30, 2, 40})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"4 elements"}, [&] { load({2, -1, 0}, {1}); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"only 3"}, [&] { load({3, 1, 0}, {1, 2, 3}); }));
}

TEST_P(BothFormats, KeepsEveryDTypeAndShape) {
  std::vector<Saved> tensors;
  for (const DType dtype : DTypesOf(GetParam())) {
    for (const Shape& shape :
         {Shape{}, Shape{3}, Shape{2, 0, 3}, Shape{2, 1, 1, 3, 1, 1, 1, 2, 2}}) {
      tensors.push_back({std::string(NameOf(dtype)) + shape.ToString(), Noise(dtype, shape)});
    }
  }
  tensors.push_back({std::string("\xff\0 odd", 6), Noise(kInt8, {2})});
  Save("model", tensors, GetParam());
  ExpectHolds("model", tensors);
}

TEST_P(BothFormats, CutsAndJoinsSlicesOfEveryDType) {
  std::mt19937 random(5);
  for (const DType dtype : DTypesOf(GetParam())) {
    const Tensor whole = Noise(dtype, {5, 4, 6});
    Save("model",
         {Part("w", whole, {{3, 2}, {0, 4}, {0, 6}}),
          Part("w", whole, {{0, 3}, {0, 1}, {0, 6}}),
          Part("w", whole, {{0, 3}, {1, 3}, {0, 2}}),
          Part("w", whole, {{0, 3}, {1, 3}, {2, 4}}),
          {"plain", whole}},
         GetParam());
    std::vector<Saved> wanted = {{"w", whole}};
    for (int i = 0; i < 40; ++i) {
      Box box;
      for (const int64_t size : whole.dims()) {
        const int64_t length = std::min<int64_t>(size, 1 + random() % (size + 2));
        box.push_back({static_cast<int64_t>(random() % (size - length + 1)), length});
      }
      wanted.push_back(Part(i % 2 == 0 ? "w" : "plain", whole, box));
    }
    ExpectHolds("model", wanted);
  }
}

// Rows straddle the pieces in which a large tensor is read.
TEST_P(BothFormats, CutsAndJoinsLargeTensors) {
  const Tensor whole = Noise(kFloat64, {301, 703});
  const std::vector<Saved> saved = {{"odd", Noise(kInt8, {3})},
                                    {"plain", whole},
                                    {"words", Noise(kString, {9000})},
                                    {"long", Tensor::Scalar(std::string(600'000, 'x'))},
                                    Part("w", whole, {{0, 301}, {0, 200}}),
                                    Part("w", whole, {{0, 301}, {200, 503}})};
  Save("model", saved, GetParam());
  ExpectHolds("model", saved);
  ExpectHolds("model", {{"w", whole},
                        Part("w", whole, {{7, 280}, {150, 400}}),
                        Part("plain", whole, {{40, 200}, {0, 703}}),
                        Part("plain", whole, {{0, 301}, {702, 1}})});
}

TEST_P(BothFormats, KeepsManyTensorsOverSeveralBlocks) {
  constexpr int kCount = 1500;
  std::vector<Saved> tensors;
  tensors.reserve(kCount);
  for (int i = 0; i < kCount; ++i) {
    tensors.push_back({std::to_string(i) + std::string(400, 'n'), Tensor::Scalar(i)});
  }
  Save("model", tensors, GetParam());
  std::ranges::reverse(tensors);
  ExpectHolds("model", tensors);
}

TEST_P(BothFormats, ReplacesACheckpointInAFolderNamedLikeAPattern) {
  std::filesystem::create_directory(Path("run[1]*"));
  Save("run[1]*/model", {{"old", Noise(kInt32, {9})}}, GetParam());
  const std::vector<std::string> names = Names();
  const std::vector<Saved> tensors = {{"new", Noise(kInt32, {2})}};
  Save("run[1]*/model", tensors, GetParam());
  EXPECT_EQ(Names(), names);
  ExpectHolds("run[1]*/model", tensors);
  EXPECT_TRUE(
      Fails(Code::kNotFound, {"'old'", "model"}, [&] { Restore("run[1]*/model", "old", kInt32); }));
}

TEST_P(BothFormats, RefusesBadSavesAndChangesNothing) {
  const Tensor pair = Noise(kFloat32, {2});
  Save("model", {{"w", pair}}, GetParam());
  const std::vector<std::pair<std::string, std::vector<Saved>>> cases = {
      {"twice", {{"w", pair}, {"w", pair}}},
      {"twice", {{"w", Noise(kInt8, {0})}, {"w", Noise(kInt8, {0})}}},
      {"overlap", {{"w", pair, "9 0,2"}, {"w", pair, "9 6,2"}, {"w", pair, "9 1,2"}}},
      {"overlap", {{"w", Noise(kFloat32, {4})}, {"w", pair, "4 0,2"}}},
      {"both as", {{"w", pair, "4 0,2"}, {"w", pair, "5 2,2"}}},
      {"both as", {{"w", pair, "4 0,2"}, {"w", Noise(kInt32, {2}), "4 2,2"}}},
      {"has shape [3]", {{"w", pair, "4 0,3"}}},
      {"past the end", {{"w", pair, "4 3,2"}}},
      {"past the end", {{"w", pair, "4 9223372036854775807,2"}}},
      {"each dimension", {{"w", pair, "4 4 0,2"}}},
      {"valid shape", {{"w", pair, "-4 0,2"}}},
      {"valid shape", {{"w", pair, "0,2"}}},
      {"valid shape", {{"w", pair, "4294967296 4294967296 0,1:0,2"}}},
      {"lengths from 1", {{"w", pair, "4 0,0"}}},
      {"neither", {{"w", pair, "4 2"}}},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(Refuses(Code::kInvalidArgument, {"'w'", "model", test.first},
                        [&] { Save("model", test.second, GetParam()); }));
  }
  EXPECT_TRUE(
      Refuses(Code::kNotFound, {"a/b"}, [&] { Save("a/b/model", {{"w", pair}}, GetParam()); }));
}

TEST_P(BothFormats, KeepsTheOldCheckpointWhenSpaceRunsOut) {
  Save("model", {{"w", Noise(kInt8, {10})}}, GetParam());
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{100'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const auto result = Refuses(Code::kResourceExhausted, {"model"}, [&] {
    Save("model", {{"w", Noise(kFloat32, {200'000})}}, GetParam());
  });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(result);
}

TEST_P(BothFormats, RefusesBadRestores) {
  Save("model", {{"w", Noise(kFloat32, {2}), "4 0,2"}}, GetParam());
  const auto fails = [&](DType dtype, const std::string& spec, const std::string& word) {
    return Fails(Code::kInvalidArgument, {"'w'", "model", word},
                 [&] { Restore("model", "w", dtype, spec); });
  };
  EXPECT_TRUE(fails(kInt32, "4 0,2", "stored as float"));
  EXPECT_TRUE(fails(kFloat32, "5 0,2", "[4]"));
  EXPECT_TRUE(fails(kFloat32, "", "2 of the 4"));
  EXPECT_TRUE(Fails(Code::kNotFound, {"absent.index"}, [&] { Restore("absent", "w", kFloat32); }));
}

// The bytes are those that TensorFlow 2.19 writes.
TEST_F(Checkpoints, WritesTheBytesOfTensorFlow) {
  Save("new/model", {{"w", Tensor::Of<float>({2}, {1, 2})}});
  EXPECT_THAT(Names(), ElementsAre("new", std::string("new/model") + kData, "new/model.index"));
  EXPECT_EQ(ReadFile(Path("new/model") + kData), FromHex("0000803f 00000040"));
  EXPECT_EQ(ReadFile(Path("new/model.index")),
            FromHex("000006 08011a020801  00010f77 08011204120208022808 35593ce535"
                    "00000000 01000000 000921adc3  00000000 01000000 00c0f2a1b0"
                    "000102780024 00000000 01000000 00ab30707f  2908360e") +
                std::string(36, '\0') + FromHex("57fb808b247547db"));

  Save("words", {{"s", Tensor::Strings({3}, {"ab", "", "c"})}});
  EXPECT_EQ(ReadFile(Path("words") + kData), FromHex("020001 65148e11 616263"));

  Save("sliced", {{"w", Noise(kInt8, {64, 3}), "9000 3 8192,64:-"}});
  EXPECT_THAT(ReadFile(Path("sliced.index")),
              ::testing::HasSubstr(FromHex("00770001 0102 e02000 c040 807f")));

  Save("v1", {{"w", Tensor::Of<int8_t>({2}, {1, -1})}}, "Save");
  EXPECT_EQ(ReadFile(Path("v1")),
            FromHex("0000170a150a0f0a0177120412020802180622020a001202080100081800770001010180"
                    "7f12160a017712020a001a0d3a0b01ffffffffffffffffff0100000000010000000078e3"
                    "39ef000000000100000000c0f2a1b0000102010045000000000100000000cb60e4854a08"
                    "570e00000000000000000000000000000000000000000000000000000000000000000000"
                    "000057fb808b247547db"));
}

TEST_F(Checkpoints, V1OpsGatherSlicesFromShards) {
  const Tensor whole = Noise(kInt64, {4, 3});
  std::filesystem::create_directory(Path("run[1]"));
  Save("run[1]/model-00000-of-00002", {Part("w", whole, {{0, 1}, {0, 3}})}, "SaveSlices");
  Save("run[1]/model-00001-of-00002", {Part("w", whole, {{1, 3}, {0, 3}})}, "SaveSlices");
  const Tensor pattern = Tensor::Scalar(Path("run[1]/model-*-of-00002"));
  const Tensor name = Tensor::Scalar("w");
  EXPECT_TRUE(
      Same(RunOp("Restore", {pattern, name}, {{"dt", kInt64}, {"preferred_shard", 1}})[0], whole));
  EXPECT_TRUE(Same(
      RunOp("RestoreSlice", {pattern, name, Tensor::Scalar("4 3 0,2:1,2")}, {{"dt", kInt64}})[0],
      Cut(whole, {{0, 2}, {1, 2}})));

  Save("run[1]/model-00002-of-00002", {Part("w", whole, {{2, 1}, {0, 3}})}, "SaveSlices");
  EXPECT_TRUE(Fails(Code::kDataLoss, {"overlap"},
                    [&] { RunOp("Restore", {pattern, name}, {{"dt", kInt64}}); }));
}

TEST_F(Checkpoints, RefusesWhatAFormatCannotHold) {
  EXPECT_TRUE(Refuses(Code::kUnimplemented, {"bfloat16", "SaveV2"},
                      [&] { Save("model", {{"w", Noise(kBFloat16, {2})}}, "Save"); }));
  EXPECT_TRUE(Refuses(Code::kInvalidArgument, {"empty"},
                      [&] { Save("new/model", {{"", Noise(kInt8, {})}}); }));
  EXPECT_TRUE(Refuses(Code::kInvalidArgument, {"zero byte"},
                      [&] { Save(std::string("a\0b", 3), {{"w", Noise(kInt8, {})}}); }));
}

TEST_F(Checkpoints, PutsTheOldDataBackIfTheIndexCannotBePlaced) {
  folder_.Write(std::string("model") + kData, "old");
  std::filesystem::create_directory(Path("model.index"));
  EXPECT_TRUE(Refuses(Code::kFailedPrecondition, {"model.index"},
                      [&] { Save("model", {{"w", Noise(kInt8, {2})}}); }));
}

}  // namespace
}  // namespace opdock::testing
