// For the tests of `opdock tune`: kernels whose speed and faults are options. A slow one sleeps, so
// that which config is faster does not depend on the machine.

#include <opdock/plugin/tuning.h>
#include <unistd.h>

#include <csignal>
#include <opdock/plugin.hpp>

namespace {

constexpr int kNapMicroseconds = 3000;

struct Settings {
  std::string slow_op;  // or "all"
  std::string mode;
  bool is_coarse = false;
};

// The op Neg, and two that only this plugin has and that do the same.
class Negate {
 public:
  Negate(const od::Node& node, const Settings& settings)
      : settings_(settings),
        is_slow_(settings.mode == "plain" && !settings.is_coarse &&
                 (settings.slow_op == "all" || settings.slow_op == node.op())) {}

  void operator()(od::Call& call, od::In<float> x) {
    constexpr int kLateCall = 50;
    const std::string& mode = settings_.mode;
    ++calls_;
    if (mode == "crash" || (mode == "late crash" && calls_ == kLateCall)) std::raise(SIGKILL);
    while (mode == "hang") pause();
    if (is_slow_) usleep(kNapMicroseconds);
    float factor = settings_.is_coarse ? -1.002F : -1.0F;
    if (mode == "wrong" || (mode == "wrong when warm" && calls_ > 2)) factor = -2;
    const od::Out<float> y = call.Output<float>(0, x.dims());
    for (int64_t i = 0; i < x.size(); ++i) y[i] = factor * x[i];
  }

 private:
  const Settings& settings_;
  bool is_slow_;
  int calls_ = 0;
};

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"slow", "mode", "coarse", "weights"});
  const Settings& settings =
      plugin.Keep(Settings{std::string(options.Has("slow") ? options.Str("slow") : "all"),
                           std::string(options.Has("mode") ? options.Str("mode") : "plain"),
                           options.Has("coarse") && options.Bool("coarse")});
  od::Require(settings.mode != "refuse", "no such mode\nthreads = 9");
  plugin.Op("Flip(x: float) -> (y: float)");
  plugin.Op("Flop(x: float) -> (y: float)");
  for (const char* op : {"Neg", "Flip", "Flop"}) plugin.KernelWith<Negate>(op, {}, &settings);
}

}  // namespace

OD_TUNING(R"(
[options]
mode = ["refuse", "crash", "late crash", "wrong", "wrong when warm", "quick"]
[narrow]
coarse = [true]
)");

OD_PLUGIN("tunable", "1.0", Register)
