// Image files that are damaged, or that claim too much.
#include <random>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

using namespace std::string_literals;

const Runtime& Limited() {
  static const Runtime kRuntime{Config{.memory_limit = 1 << 24}};
  return kRuntime;
}

std::string Encoded(const char* op, const Attrs& attrs = {}) {
  const Tensor image = Random(DType::kUInt8, {64, 24, 3}, 1, 0, 256);
  return std::string(RunOp(op, {image}, attrs)[0].values<String>()[0].view());
}

Tensor Decode(const char* op, const std::string& file, const Attrs& attrs = {}) {
  return RunOp(op, {Tensor::Scalar(file)}, attrs, Limited())[0];
}

// Two pixels. `size` is the frame's width and height, in two bytes each.
std::string Gif(const std::string& size = "\x02\0\x01\0"s) {
  return "GIF89a\x02\0\x01\0\x80\0\0abcdef,\0\0\0\0"s + size + "\0\x02\x02\x44\x0a\0;"s;
}

TEST(ImageFiles, DamageGivesAnImageOrAStatus) {
  const std::string bmp =
      "BM\0\0\0\0\0\0\0\0\x20\0\0\0\x28\0\0\0\x01\0\0\0\x01\0\0\0\x01\0\x20\0\0\0wxyz"s;
  std::mt19937 random(1);
  for (const std::string& sound :
       {Encoded("EncodeJpeg"), Encoded("EncodeJpeg", {{"progressive", true}}), Encoded("EncodePng"),
        Gif(), bmp}) {
    EXPECT_GE(Decode("DecodeImage", sound).rank(), 3);
    int refused = 0;
    for (int i = 0; i < 300; ++i) {
      std::string file = sound;
      const size_t place = random() % std::min<size_t>(file.size(), i % 2 == 0 ? 200 : file.size());
      file[place] = static_cast<char>(random());
      if (i % 5 == 0) file.resize(place);
      try {
        Decode("DecodeImage", file);
      } catch (const Error& error) {
        EXPECT_THAT(error.code(),
                    ::testing::AnyOf(Code::kInvalidArgument, Code::kResourceExhausted));
        ++refused;
      }
    }
    EXPECT_GT(refused, 50);
  }
}

TEST(ImageFiles, AHeaderMayNotClaimMoreThanTheMemoryLimit) {
  std::string jpeg = Encoded("EncodeJpeg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\0\xf0\0"s);  // the frame's height and width
  for (const std::string& file : {jpeg, Gif("\xff\xff\xff\xff")}) {
    EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory"}, [&] { Decode("DecodeImage", file); }));
  }
}

TEST(ImageFiles, AJpegThatIsCutShortIsAcceptedOnlyOnRequest) {
  const std::string whole = Encoded("EncodeJpeg");
  const std::string cut = whole.substr(0, whole.size() * 3 / 4);
  EXPECT_TRUE(Refuses("try_recover_truncated", [&] { Decode("DecodeJpeg", cut); }));

  const std::vector<double> wanted = ToDoubles(Decode("DecodeJpeg", whole));
  for (const Attrs& attrs :
       {Attrs{{"try_recover_truncated", true}}, Attrs{{"acceptable_fraction", 0.25F}}}) {
    const std::vector<double> got = ToDoubles(Decode("DecodeJpeg", cut, attrs));
    ASSERT_EQ(got.size(), wanted.size());
    EXPECT_TRUE(std::equal(got.begin(), got.begin() + std::ssize(got) / 4, wanted.begin()));
  }
}

}  // namespace
}  // namespace opdock::testing
