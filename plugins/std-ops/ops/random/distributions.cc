// Gamma, Poisson and binomial numbers. The last inputs are the parameters of many distributions.
#include "definitions.h"

namespace std_ops {
namespace {

// A stateful op's shape is that of the samples for each parameter.
void SamplesOfEachShape(Inference& node) {
  node.Set(0, Join(ShapeFromValues(node.input(0), "the shape"), node.shape(1)));
}

// A sample moves with alpha so that it keeps its quantile: Figurnov and others, "Implicit
// reparameterization gradients" (2018).
void GammaSampleGradient(Gradient& g) {
  const int last = g.input_count() - 1;
  const Value alpha = g.x(last);
  const od_dtype wide = alpha.dtype() == OD_FLOAT64 ? OD_FLOAT64 : OD_FLOAT32;
  const Value slope = Apply("RandomGammaGrad", {Cast(alpha, wide), Cast(g.y(), wide)});
  g.Set(last, Unbroadcast(g.dy() * Cast(slope, alpha.dtype()), alpha, g.y()));
}

}  // namespace

void RegisterRandomDistributions(od::Plugin& plugin) {
  const char* const fractions = "type in [half,float,double]";
  const char* const numbers = "type in [half,float,double,int32,int64]";
  const char* const index = "type in [int32,int64]";
  const std::string seeds = od::Text(" {seed: int = 0; seed2: int = 0; S: ", index, "; ");

  plugin.Op(
      od::Text("RandomGamma(shape: S, alpha: T) -> (output: T)", seeds, "T: ", fractions, "}"),
      {"Samples of the gamma distribution of each alpha.", SamplesOfEachShape, GammaSampleGradient,
       OD_OP_STATEFUL});
  plugin.Op(
      od::Text("StatelessRandomGammaV2(shape: T, seed: Tseed, alpha: dtype) -> (output: dtype) ",
               "{dtype: ", fractions, "; T: ", index, "; Tseed: ", index, " = int64}"),
      {"RandomGamma, as a function of a seed.", ShapeFromInput<0>, GammaSampleGradient});
  plugin.Op(
      od::Text("StatelessRandomGammaV3(shape: shape_dtype, key: uint64, counter: uint64, ",
               "alg: int32, alpha: dtype) -> (output: dtype) {dtype: ", fractions,
               "; shape_dtype: ", index, " = int32}"),
      {"RandomGamma, from a Philox key and counter.", ShapeFromInput<0>, GammaSampleGradient});

  plugin.Op(od::Text("RandomPoisson(shape: S, rate: dtype) -> (output: dtype)", seeds,
                     "dtype: ", fractions, "}"),
            {"The older form of RandomPoissonV2.", SamplesOfEachShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(od::Text("RandomPoissonV2(shape: S, rate: R) -> (output: dtype)", seeds, "R: ", numbers,
                     " = double; dtype: ", numbers, " = int64}"),
            {"Samples of the Poisson distribution of each rate.", SamplesOfEachShape, NoGradient,
             OD_OP_STATEFUL});
  plugin.Op(
      od::Text("StatelessRandomPoisson(shape: T, seed: Tseed, lam: Rtype) -> (output: dtype) ",
               "{Rtype: ", numbers, "; dtype: ", numbers, "; T: ", index, "; Tseed: ", index,
               " = int64}"),
      {"RandomPoissonV2, as a function of a seed.", ShapeFromInput<0>, NoGradient});

  const std::string binomial =
      od::Text("counts: T, probs: T) -> (output: dtype) {S: ", index, "; T: ", numbers,
               " = double; dtype: ", numbers, " = int64");
  plugin.Op(od::Text("StatelessRandomBinomial(shape: S, seed: Tseed, ", binomial,
                     "; Tseed: ", index, " = int64}"),
            {"Numbers of successes among so many trials, as a function of a seed.",
             ShapeFromInput<0>, NoGradient});
  plugin.Op(od::Text("StatefulRandomBinomial(resource: resource, algorithm: int64, shape: S, ",
                     binomial, "}"),
            {"StatelessRandomBinomial, from a generator object.", ShapeFromInput<2>, NoGradient,
             kWrites});
}

}  // namespace std_ops
