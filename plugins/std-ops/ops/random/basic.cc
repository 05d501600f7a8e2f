// Uniform and normal numbers, draws of classes, and shuffles. A stateless op takes its seed as an
// input.
#include "definitions.h"

namespace std_ops {
namespace {

void RandomIntShape(Inference& node) {
  RequireScalar(node.shape(1), "minval");
  RequireScalar(node.shape(2), "maxval");
  ShapeFromInput<0>(node);
}

void KeyShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, i < 2 ? Shape{i + 1} : Shape::Scalar());
}

void DrawShape(Inference& node) {
  node.Set(0, {WithRank(node.shape(0), 2, "logits").dim(0),
               SizeFromValue(node.input(1), "num_samples")});
}

// The ops of tf.random.Generator, whose state is a variable of three integers.
void DefineGeneratorOps(od::Plugin& plugin) {
  const auto draw = [&](const char* name, const char* bounds, const char* types, const char* like) {
    plugin.Op(od::Text(name, "(resource: resource, algorithm: int64, shape: shape_dtype", bounds,
                       ") -> (output: dtype) {dtype: type in ", types,
                       "; shape_dtype: type in [int32,int64] = int64}"),
              {od::Text(like, ", from a generator object.").c_str(), ShapeFromInput<2>, NoGradient,
               kWrites});
  };
  draw("StatefulUniform", "", "[floats] = float", "RandomUniform");
  draw("StatefulStandardNormalV2", "", "[floats] = float", "RandomStandardNormal");
  draw("StatefulTruncatedNormal", "", "[floats] = float", "TruncatedNormal");
  draw("StatefulUniformInt", ", minval: dtype, maxval: dtype",
       "[int32,int64,uint32,uint64] = int64", "RandomUniformInt");
  draw("StatefulUniformFullInt", "", "[int32,int64,uint32,uint64] = uint64", "Random bits");
  plugin.Op("RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)",
            {"Gives a generator's state, and moves it past delta numbers.",
             [](Inference& node) { node.Set(0, {3}); }, NoGradient, kWrites});
  plugin.Op("RngSkip(resource: resource, algorithm: int64, delta: int64) -> ()",
            {"Moves a generator past delta numbers.", nullptr, nullptr, kWrites});
  plugin.Op(
      "NonDeterministicInts(shape: shape_dtype) -> (output: dtype) "
      "{dtype: type in [int32,int64,uint32,uint64] = int64; "
      "shape_dtype: type in [int32,int64] = int64}",
      {"Random bits that no seed decides.", ShapeFromInput<0>, NoGradient, OD_OP_STATEFUL});
}

}  // namespace

void RegisterRandomBasic(od::Plugin& plugin) {
  DefineGeneratorOps(plugin);
  const auto random = [&](const char* name, const char* summary) {
    plugin.Op(od::Text(name, "(shape: T) -> (output: dtype) {seed: int = 0; seed2: int = 0; ",
                       "dtype: type in [floats]; T: type in [int32,int64]}"),
              {summary, ShapeFromInput<0>, NoGradient, OD_OP_STATEFUL});
  };
  random("RandomUniform", "Random numbers spread evenly over [0, 1).");
  random("RandomStandardNormal", "Normal random numbers of mean 0 and variance 1.");
  random("TruncatedNormal", "Standard normal numbers, drawn again until they lie in (-2, 2).");
  plugin.Op(
      "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout) "
      "{seed: int = 0; seed2: int = 0; Tout: type in [int32,int64]; T: type in [int32,int64]}",
      {"Random integers spread evenly over [minval, maxval).", RandomIntShape, NoGradient,
       OD_OP_STATEFUL});
  plugin.Op(
      "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype) {seed: int = 0; "
      "seed2: int = 0; T: type in [real]; output_dtype: type in [int32,int64] = int64}",
      {"Draws classes from each row of logits.", DrawShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op("RandomShuffle(value: T) -> (output: T) {seed: int = 0; seed2: int = 0; T: type}",
            {"Puts the rows of a tensor in a random order.", SameShape, nullptr, OD_OP_STATEFUL});
  plugin.Op(
      "StatelessShuffle(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T) "
      "{T: type}",
      {"RandomShuffle, from a Philox key and counter.", SameShape});

  const auto stateless = [&](const char* name, const char* stateful) {
    const char* const output = " -> (output: dtype) {dtype: type in [floats] = float; ";
    plugin.Op(
        od::Text(name, "(shape: T, seed: Tseed)", output,
                 "T: type in [int32,int64] = int32; Tseed: type in [int32,int64] = int64}"),
        {od::Text(stateful, ", as a function of a seed.").c_str(), ShapeFromInput<0>, NoGradient});
    plugin.Op(od::Text(name, "V2(shape: Tshape, key: uint64, counter: uint64, alg: int32)", output,
                       "Tshape: type in [int32,int64] = int32}"),
              {od::Text(stateful, ", from a Philox key and counter.").c_str(), ShapeFromInput<0>,
               NoGradient});
  };
  stateless("StatelessRandomUniform", "RandomUniform");
  stateless("StatelessRandomNormal", "RandomStandardNormal");
  stateless("StatelessTruncatedNormal", "TruncatedNormal");
  plugin.Op(
      "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) "
      "-> (output: dtype) {dtype: type in [int32,int64]; T: type in [int32,int64]; "
      "Tseed: type in [int32,int64] = int64}",
      {"RandomUniformInt, as a function of a seed.", ShapeFromInput<0>, NoGradient});
  plugin.Op(
      "StatelessRandomUniformFullInt(shape: T, seed: Tseed) -> (output: dtype) "
      "{dtype: type in [int32,int64,uint32,uint64] = uint64; T: type in [int32,int64] = int32; "
      "Tseed: type in [int32,int64,uint32,uint64] = int64}",
      {"Random bits, as a function of a seed.", ShapeFromInput<0>, NoGradient});
  plugin.Op(
      "StatelessRandomUniformIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32, "
      "minval: dtype, maxval: dtype) -> (output: dtype) "
      "{dtype: type in [int32,int64,uint32,uint64]; Tshape: type in [int32,int64] = int32}",
      {"RandomUniformInt, from a Philox key and counter.", ShapeFromInput<0>, NoGradient});
  plugin.Op(
      "StatelessRandomUniformFullIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32) "
      "-> (output: dtype) {dtype: type in [int32,int64,uint32,uint64] = uint64; "
      "Tshape: type in [int32,int64] = int32}",
      {"Random bits, from a Philox key and counter.", ShapeFromInput<0>, NoGradient});
  plugin.Op(
      "StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64) "
      "{Tseed: type in [int32,int64] = int64}",
      {"The Philox key and counter for a seed.", KeyShapes, NoGradient});
  plugin.Op(
      "StatelessRandomGetKeyCounterAlg(seed: Tseed) -> (key: uint64, counter: uint64, "
      "alg: int32) {Tseed: type in [int32,int64] = int64}",
      {"StatelessRandomGetKeyCounter and StatelessRandomGetAlg together.", KeyShapes, NoGradient});
  plugin.Op("StatelessRandomGetAlg() -> (alg: int32)",
            {"The number that stands for Philox.", ScalarShape, NoGradient});
  plugin.Op(
      "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) "
      "-> (output: output_dtype) {T: type in [real]; Tseed: type in [int32,int64] = int64; "
      "output_dtype: type in [int32,int64] = int64}",
      {"Multinomial, as a function of a seed.", DrawShape, NoGradient});
}

}  // namespace std_ops
