// Learns the slope of y = 2x through the C++ API, and exits with 0 if that worked.

#include <opdock/train.h>

#include <cstdio>

int main() try {
  namespace ops = opdock::ops;
  namespace train = opdock::train;
  const opdock::Scope scope{opdock::Runtime()};
  train::Variables variables;
  const train::Variable slope = variables.Add(scope, "slope", 0.0);
  const opdock::Output error = ops::Sub(scope, ops::Mul(scope, slope, {1, 3}), {2, 6});
  const opdock::Output loss = ops::L2Loss(scope, error);
  const train::Training training = train::Minimize(scope, loss, variables, {"Adam", {{"lr", 0.1}}});
  const train::Saver saver(scope, variables, "checkpoints");

  opdock::Session session(scope.graph());
  saver.RestoreOrInitialize(session);
  for (int i = 0; i < 200; ++i) session.Run({}, {}, {training.update});
  saver.Save(session, 200);
  return session.Run({}, {loss})[0].scalar<float>() < 1e-4F ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
