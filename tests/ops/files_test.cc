// Files that ops read and write, as people really save and name them.
#include <sys/stat.h>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

Tensor Name(const fs::path& path) { return Tensor::Scalar(path.string()); }

// The values of "a", "é" and "c d", in a table of the file's first column and another.
std::vector<Tensor> LookUp(const fs::path& file, int value_index = -1) {
  Bench bench;
  const Output table = bench.graph.Add(
      "HashTableV2", {}, {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
  bench.Run("InitializeTableFromTextFileV2", {table, bench.graph.Constant(Name(file))}, {},
            {{"key_index", 0}, {"value_index", value_index}});
  return bench.Run("LookupTableFindV2", {table}, {"{'a','é','c d'}", "int64:-1"});
}

std::vector<Tensor> Remap(const fs::path& fresh, const fs::path& old) {
  return RunOp("GenerateVocabRemapping", {Name(fresh), Name(old)},
               {{"new_vocab_offset", 0}, {"num_new_vocab", 3}});
}

TEST(VocabularyFiles, GiveTheResultOfACleanOne) {
  const TempFolder folder;
  const fs::path clean = folder.Write("clean.txt", "a\né\nc d\n");
  for (const char* text : {"a\r\né\r\nc d\r\n", "\uFEFFa\né\nc d\n", "a\né\nc d", "a\né\nc d\n\n\n",
                           "\uFEFFa\r\né\nc d\r\n\r\n"}) {
    SCOPED_TRACE(text);
    const fs::path file = folder.Write("mots d'été [1]*.txt", text);
    ExpectTensors(LookUp(file), {"int64:{0,1,2}"});
    ExpectTensors(Remap(file, clean), {"int64:{0,1,2}"});
    ExpectTensors(Remap(clean, file), {"int64:{0,1,2}"});
  }
}

TEST(VocabularyFiles, ErrorsNameFileLineCauseAndCure) {
  const TempFolder folder;
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"\xFF\xFEx\0\n\0"s, {"line 1 of", "bad.txt", "UTF-16", "as UTF-8"}},
      {"\xFE\xFF\0x\0\n"s, {"line 1 of", "bad.txt", "UTF-16", "as UTF-8"}},
      {"a\t1\rb\t2\r", {"line 1 of", "bad.txt", "lone CR", "LF or CRLF"}},
      {"a\t1\r\n\r\nb\t2\r\n", {"line 2 of", "bad.txt", "blank", "delete it"}},
      {"word\tid\na\t1\n", {"'id' on line 1 of", "bad.txt", "no header"}},
      {"a\t1\nb;2\n", {"line 2 of", "bad.txt", "no column 1", "tabs"}},
  };
  for (const auto& [text, words] : cases) {
    const fs::path file = folder.Write("bad.txt", text);
    EXPECT_TRUE(Fails(Code::kInvalidArgument, words, [&] { LookUp(file, 1); }));
  }
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"line 2 of", "twice.txt", "keep one"},
                    [&] { LookUp(folder.Write("twice.txt", "a\nb\nb\n")); }));
}

TEST(Files, AreWrittenWithTheirFoldersAndReadBack) {
  const TempFolder folder;
  const Tensor path = Name(folder.path() / "a/b/file");
  EXPECT_TRUE(Fails(Code::kNotFound, {"cannot read"}, [&] { RunOp("ReadFile", {path}); }));
  const Tensor content = Tensor::Scalar(std::string(40000, 'x') + '\0');
  RunOp("WriteFile", {path, content});
  EXPECT_TRUE(Same(RunOp("ReadFile", {path})[0], content));
}

TEST(Files, MustBeRegularAndWithinTheLimit) {
  const TempFolder folder;
  const fs::path pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), S_IRWXU), 0);
  const fs::path huge = folder.Write("huge", "");
  fs::resize_file(huge, (size_t{4} << 30U) + 1);
  const auto expect = [](const fs::path& path, Code code, const std::string& cause) {
    EXPECT_TRUE(Fails(code, {path, cause}, [&] { RunOp("ReadFile", {Name(path)}); }));
    EXPECT_TRUE(Fails(code, {path, cause}, [&] { LookUp(path); }));
    EXPECT_TRUE(Fails(code, {path, cause}, [&] { Remap(path, path); }));
  };
  expect(pipe, Code::kFailedPrecondition, "pipe");
  expect("/dev/zero", Code::kFailedPrecondition, "device");
  expect(folder.path(), Code::kFailedPrecondition, "folder");
  expect(huge, Code::kResourceExhausted, "4 GiB");

  const auto write = [](const fs::path& path) { RunOp("WriteFile", {Name(path), Name("text")}); };
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"pipe"}, [&] { write(pipe); }));
  write("/dev/null");
}

TEST(Files, CountAgainstTheMemoryLimit) {
  const TempFolder folder;
  const fs::path file = folder.Write("large", "");
  fs::resize_file(file, size_t{1} << 30U);
  const Runtime small({.memory_limit = 16 << 20});
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory_limit"},
                    [&] { RunOp("ReadFile", {Name(file)}, {}, small); }));
}

TEST(Files, NeedNotKnowTheirSize) {
  const fs::path file = "/proc/self/cmdline";
  EXPECT_TRUE(Same(RunOp("ReadFile", {Name(file)})[0], Tensor::Scalar(ReadFile(file))));
}

}  // namespace
}  // namespace opdock::testing
