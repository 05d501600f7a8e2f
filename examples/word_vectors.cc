// Learns word vectors from the definitions of nouns, then moves them to the larger vocabulary of
// all definitions and trains on.
#include <fmt/core.h>
#include <opdock/ops.h>
#include <opdock/session.h>

#include <numeric>

#include "support/flags.h"
#include "support/vocabulary.h"

using namespace opdock;
using examples::Gloss;
using examples::Vocabulary;

namespace {

constexpr int64_t kWidth = 64;
constexpr int64_t kBatchSize = 64;
constexpr int64_t kNegativeSamples = 5;
constexpr int64_t kScoredGlosses = 2000;
constexpr float kFirstRate = 0.04F;

Tensor VectorOf(const std::vector<int32_t>& ids) { return Tensor::Of({std::ssize(ids)}, ids); }

// Skip-gram: a word's `in` vector learns to point along the `out` vectors of its neighbours.
// NegTrain updates both in place, and takes them as reference variables.
class WordVectors {
 public:
  WordVectors(const Runtime& runtime, std::span<const Gloss> glosses, std::string prefix)
      : scope_(runtime),
        session_(scope_.graph()),
        glosses_(glosses),
        vocabulary_(glosses),
        prefix_(std::move(prefix)) {
    const Shape shape = {vocabulary_.size(), kWidth};
    in_ = ops::VariableV2(scope_, shape, DType::kFloat32);
    out_ = ops::VariableV2(scope_, shape, DType::kFloat32);
    const Output noise =
        ops::RandomStandardNormal(scope_, shape.dims(), DType::kFloat32, {.seed = 1});
    Set(ops::Mul(scope_, noise, 0.01), ops::ZerosLike(scope_, noise));
    vocabulary_.Write(prefix_ + ".words");
  }

  int64_t size() const { return vocabulary_.size(); }

  void Train(int64_t passes) {
    const Output words = ops::Placeholder(scope_, DType::kInt32);
    const Output neighbours = ops::Placeholder(scope_, DType::kInt32);
    const Output rate = ops::Placeholder(scope_, DType::kFloat32);
    const Operation update = ops::NegTrain(scope_, in_, out_, words, neighbours, rate,
                                           vocabulary_.counts(), kNegativeSamples);
    const int64_t steps = passes * std::ssize(glosses_) / kBatchSize;
    std::mt19937 random(1);
    for (int64_t step = 0; step < steps; ++step) {
      const auto pairs = vocabulary_.PairsIn(examples::BatchOf(glosses_, step, kBatchSize), random);
      session_.Run({{words, VectorOf(pairs.words)},
                    {neighbours, VectorOf(pairs.neighbours)},
                    {rate, Tensor::Scalar(kFirstRate * (steps - step) / steps)}},
                   {}, {update});
    }
    session_.Run({}, {}, {ops::SaveV2(scope_, prefix_, {"in", "out"}, {"", ""}, {in_, out_})});
  }

  // Takes over the saved vectors of the words that both vocabularies have, and returns how many.
  int32_t WarmStart(const std::string& old_prefix) {
    const auto [old_rows, shared] = ops::GenerateVocabRemapping(
        scope_, prefix_ + ".words", old_prefix + ".words", /*new_vocab_offset=*/0, size());
    const std::vector<Output> old = ops::RestoreV2(scope_, old_prefix, {"in", "out"}, {"", ""},
                                                   {DType::kFloat32, DType::kFloat32});
    const Output is_new = ops::Less(scope_, old_rows, 0);
    const Output rows = ops::Maximum(scope_, old_rows, 0);
    Set(ops::Select(scope_, is_new, in_, ops::Gather(scope_, old[0], rows)),
        ops::Select(scope_, is_new, out_, ops::Gather(scope_, old[1], rows)));
    return session_.Run({}, {shared})[0].scalar<int32_t>();
  }

  // In percent, how often a word's true neighbour outscores one from elsewhere. Guessing gives 50.
  float Score(std::span<const Gloss> glosses) {
    std::mt19937 random(1);
    const examples::WordPairs pairs =
        vocabulary_.PairsIn(examples::BatchOf(glosses, 0, kScoredGlosses), random);
    std::vector<int32_t> strangers = pairs.neighbours;
    std::shuffle(strangers.begin(), strangers.end(), random);
    const Output difference = ops::Sub(scope_, ops::Gather(scope_, out_, pairs.neighbours),
                                       ops::Gather(scope_, out_, strangers));
    const Output leads =
        ops::Sum(scope_, ops::Mul(scope_, ops::Gather(scope_, in_, pairs.words), difference), 1);
    const Output balance = ops::Mean(scope_, ops::Sign(scope_, leads), 0);
    return 50 + 50 * session_.Run({}, {balance})[0].scalar<float>();
  }

  void PrintNearest(const std::string& word) {
    const int32_t id = vocabulary_.IdOf(word);
    if (id < 0) return;
    const Output squares = ops::Sum(scope_, ops::Square(scope_, in_), 1, {.keep_dims = true});
    const Output units = ops::Mul(scope_, in_, ops::Rsqrt(scope_, squares));
    const Output products =
        ops::MatMul(scope_, units, ops::Gather(scope_, units, {id}), {.transpose_b = true});
    const Tensor cosines = session_.Run({}, {products})[0];
    std::vector<int32_t> ids(size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::sort(ids, std::greater(), [&](int32_t i) { return cosines.values<float>()[i]; });
    fmt::print("  {}:", word);
    for (int64_t i = 1; i < std::min<int64_t>(7, size()); ++i) {
      fmt::print(" {}", vocabulary_.words()[ids[i]]);
    }
    fmt::print("\n");
  }

 private:
  void Set(Output in, Output out) {
    session_.Run(
        {}, {},
        {ops::Assign(scope_, in_, in).operation(), ops::Assign(scope_, out_, out).operation()});
  }

  Scope scope_;
  Session session_;  // the graph grows under it
  std::span<const Gloss> glosses_;
  Vocabulary vocabulary_;
  std::string prefix_;  // of the checkpoint and the vocabulary file
  Output in_;
  Output out_;
};

}  // namespace

int main(int argc, char** argv) try {
  int64_t passes = 3;
  int64_t limit = 0;
  std::string folder = "word-vectors";
  std::string data = examples::kGlossesFolder;
  const Runtime runtime(examples::ParseFlags(
      argc, argv, "Learns word vectors with NegTrain, and warm-starts them on a new vocabulary.",
      {{"--passes", &passes, "how often each of the two stages reads its text"},
       {"--glosses", &limit, "use only so many glosses; 0 uses all"},
       {"--out", &folder, "the folder for the vectors and their vocabularies"},
       {"--data", &data, "the folder with data.noun and its like"}}));
  const examples::Glosses glosses = examples::ReadGlosses(data, limit);
  std::vector<Gloss> nouns;
  std::ranges::copy_if(glosses.train, std::back_inserter(nouns), &Gloss::defines_noun);
  std::filesystem::create_directories(folder);

  WordVectors first(runtime, nouns, folder + "/nouns");
  fmt::print("Training {} words on the definitions of nouns.\n", first.size());
  first.Train(passes);

  WordVectors second(runtime, glosses.train, folder + "/all");
  fmt::print("Score of a cold start: {:.2f}%\n", second.Score(glosses.test));
  const int32_t shared = second.WarmStart(folder + "/nouns");
  fmt::print("Score of a warm start: {:.2f}%\n", second.Score(glosses.test));
  fmt::print("Training {} words, {} of them known, on all definitions.\n", second.size(), shared);
  second.Train(passes);
  fmt::print("Score after training: {:.2f}%\nNearest words:\n", second.Score(glosses.test));
  for (const char* word : {"red", "three", "france", "quickly"}) second.PrintNearest(word);
} catch (const std::exception& error) {
  return examples::Report(error);
}
