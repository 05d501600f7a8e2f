// The command line of `opdock`. It exits with 1 if the work fails, and with 2 for wrong usage.

#include <opdock/escape.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>
#include <sstream>

#include "commands.h"
#include "conform/conform.h"

namespace opdock::cli {
namespace {

const CLI::Validator kPositive = CLI::PositiveNumber.description("");
const CLI::Validator kNotNegative = CLI::NonNegativeNumber.description("");

// `form` stands for the value in the help.
template <class Value>
CLI::Option* AddValue(CLI::App& command, const char* flag, Value& value, const char* form,
                      const char* summary) {
  return command.add_option(flag, value, summary)->type_name(form);
}

// May be given many times, each with one value.
void AddNames(CLI::App& command, const char* flag, std::vector<std::string>& names,
              const char* form, const char* summary) {
  AddValue(command, flag, names, form, summary)->allow_extra_args(false);
}

// The help shows its default.
template <class Number>
void AddNumber(CLI::App& command, const char* flag, Number& number, const CLI::Validator& range,
               const char* summary) {
  command.add_option(flag, number, summary)->check(range)->capture_default_str();
}

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", "opdock " + std::string(Version()));
    AddValue(app_, "--config", config_, "FILE",
             "TOML file that chooses the plugins (default: $OPDOCK_CONFIG)");
    app_.require_subcommand(1);
    app_.fallthrough();
    AddPlugins();
    AddShow();
    AddRun();
    AddBench();
    AddCompare();
    AddTune();
    AddExplain();
    AddExport();
    AddCheckpoint();
    AddNewPlugin();
    AddConform();
    AddServe();
  }

  int Main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    if (plain_action_) return plain_action_();
    return action_(
        Runtime(config_.empty() ? Config::FromEnvironment() : Config::FromFile(config_)));
  }

 private:
  using Action = std::function<int(const Runtime&)>;

  CLI::App& AddCommand(CLI::App& parent, const char* name, const char* summary, Action action) {
    return *parent.add_subcommand(name, summary)->callback([this, action = std::move(action)] {
      action_ = action;
    });
  }

  CLI::App& AddModelCommand(const char* name, const char* summary, Action action) {
    CLI::App& command = AddCommand(app_, name, summary, std::move(action));
    command.add_option("MODEL", model_.model, "SavedModel folder, .meta file or GraphDef file")
        ->required();
    AddNames(command, "--tag", model_.tags, "TAG", "Picks a SavedModel's graph (default: serve)");
    return command;
  }

  void AddSelection(CLI::App& command) {
    AddValue(command, "--signature", model_.signature, "NAME", "Signature to call");
    AddNames(command, "--fetch", model_.fetches, "NAME", "Tensor to compute: node or node:index");
    AddNames(command, "--target", model_.targets, "NAME", "Node to run for its effect");
  }

  CLI::App& AddRunningCommand(const char* name, const char* summary,
                              int (*function)(const Runtime&, const ModelOptions&)) {
    CLI::App& command = AddModelCommand(name, summary, [this, function](const Runtime& runtime) {
      return function(runtime, model_);
    });
    AddSelection(command);
    AddNames(command, "--feed", model_.feeds, "NAME=FILE.npy|FILE.npz", "Values for inputs");
    AddNames(command, "--init", model_.initializers, "NAME", "Node to run first, on its own");
    AddValue(command, "--restore", model_.restore, "PREFIX", "Checkpoint to start from");
    AddValue(command, "--timeout", model_.timeout, "SECONDS",
             "Ends a run that takes longer, also in loading")
        ->check(CLI::Range(0.001, 1e9).description(""));
    return command;
  }

  void AddSeeding(CLI::App& command) {
    AddNames(command, "--shape", model_.shapes, "NAME=SIZE,...", "Shape of a seeded input");
    AddNumber(command, "--batch", model_.batch, kPositive,
              "First size of seeded inputs, where it is open");
    command.add_option("--seed", model_.seed, "For inputs that are not fed")->capture_default_str();
  }

  void AddProfile(CLI::App& command) {
    AddValue(command, "--profile", model_.profile, "FILE",
             "Write a trace for Perfetto, and print the costliest nodes");
  }

  void AddPlugins() {
    AddCommand(app_, "plugins", "Show the loaded plugins, with their versions, ops and devices",
               [this](const Runtime& runtime) { return ListPlugins(runtime, as_json_); })
        .add_flag("--json", as_json_, "Print JSON");
  }

  void AddShow() {
    AddModelCommand("show", "List a model's signatures, variables and ops",
                    [this](const Runtime& runtime) { return Show(runtime, model_); });
  }

  void AddRun() {
    CLI::App& command = AddRunningCommand("run", "Run a model on .npy or .npz files", Run);
    AddNumber(command, "--steps", model_.steps, kPositive, "How often to run it");
    AddValue(command, "--save", model_.save, "PREFIX", "Checkpoint to write at the end");
    AddValue(command, "--out", model_.out, "DIR|FILE.npz", "Gets the last step's results");
    AddProfile(command);
  }

  void AddBench() {
    CLI::App& command =
        AddRunningCommand("bench", "Measure a model's latency and throughput", Bench);
    AddSeeding(command);
    AddNumber(command, "--seconds", model_.seconds, kPositive, "How long to measure");
    AddNumber(command, "--callers", model_.callers, CLI::Range(1, 1024),
              "Threads that run the model at once");
    AddProfile(command);
  }

  void AddCompare() {
    CLI::App& command = AddRunningCommand(
        "compare", "Hold another config's kernels against this one's, node by node", Compare);
    AddValue(command, "--against", model_.against, "FILE", "The other config")->required();
    AddSeeding(command);
    AddNumber(command, "--tolerance", model_.tolerance, kNotNegative,
              "Largest difference, relative to a tensor's largest value");
    AddValue(command, "--case", model_.out, "DIR",
             "Gets the first node that diverges, with its inputs");
  }

  void AddTune() {
    CLI::App& command = AddRunningCommand("tune", "Find the fastest config for a model", nullptr);
    command.callback([this] { plain_action_ = [this] { return Tune(config_, model_, tune_); }; });
    AddValue(command, "--out", model_.out, "FILE", "Config to write")->required();
    AddSeeding(command);
    command.add_option("--for", tune_.goal, "What to improve")
        ->check(CLI::IsMember({"latency", "throughput"}))
        ->capture_default_str();
    command.add_option("--callers", tune_.callers, "Threads that run the model at once")
        ->check(CLI::Range(1, 1024));
    AddNumber(command, "--seconds", tune_.seconds, CLI::Range(0.1, 1e6).description(""),
              "The most time to take in all");
    command.add_flag("--narrow", tune_.narrows, "Also try options that keep fewer bits");
    command
        .add_option("--tolerance", tune_.tolerance,
                    "Largest difference in a result (default: 1e-4, and 0.01 for narrow options)")
        ->check(kNotNegative);
  }

  void AddExplain() {
    CLI::App& command = AddModelCommand(
        "explain", "Show which plugin would run each node, and why",
        [this](const Runtime& runtime) { return Explain(runtime, model_, as_json_); });
    AddSelection(command);
    AddNames(command, "--feed", model_.feeds, "NAME", "Tensor to count as fed, like placeholders");
    CLI::Option* json = command.add_flag("--json", as_json_, "Print JSON");
    CLI::Option* dot = command.add_flag("--dot", model_.as_dot, "Print a drawing for Graphviz");
    dot->excludes(json);
    command.add_flag("--passes", model_.shows_passes, "Print the graph after each planning pass")
        ->excludes(json, dot);
    command
        .add_flag("--program", model_.shows_program,
                  "Run on seeded inputs, and print the steps, shapes and arena of a warm run")
        ->excludes(json, dot, "--passes", "--feed");
    AddSeeding(command);
  }

  void AddExport() {
    CLI::App& command =
        AddModelCommand("export", "Write a model as a SavedModel",
                        [this](const Runtime& runtime) { return Export(runtime, model_); });
    command.add_option("DIR", model_.out, "Folder to write, or to replace")->required();
    AddValue(command, "--restore", model_.restore, "PREFIX", "Checkpoint to take the values from");
    AddValue(command, "--signature", model_.signature, "NAME",
             "The one signature to keep, or the name of a new one");
    AddNames(command, "--input", model_.feeds, "[KEY=]NAME", "Input of a new signature");
    AddNames(command, "--output", model_.fetches, "[KEY=]NAME", "Output of a new signature");
  }

  void AddCheckpoint() {
    CLI::App& parent = *app_.add_subcommand("checkpoint", "Inspect, check and merge checkpoints");
    parent.require_subcommand(1);
    const auto add = [&](const char* name, const char* summary, auto* command) -> CLI::App& {
      return AddCommand(parent, name, summary, [this, command](const Runtime& runtime) {
        return command(runtime, checkpoint_);
      });
    };
    const auto add_path = [](CLI::App& command, const char* label, std::string& path) {
      command.add_option(label, path, "V2 prefix, V1 file, or pattern of V1 files")->required();
    };
    add_path(add("ls", "List the tensors", ListCheckpoint), "CHECKPOINT", checkpoint_.path);

    CLI::App& show = add("show", "Print a tensor, or write it to a .npy file", ShowTensor);
    add_path(show, "CHECKPOINT", checkpoint_.path);
    show.add_option("NAME", checkpoint_.name, "Tensor, as `ls` names it")->required();
    AddValue(show, "--slice", checkpoint_.slice, "EXTENTS",
             "START,LENGTH or - for each axis, as in 0,10:-");
    AddNumber(show, "--limit", checkpoint_.limit, kNotNegative, "Most elements to print");
    AddValue(show, "--out", checkpoint_.out, "FILE.npy", "File to write");

    add_path(add("verify", "Read every tensor and check its checksum", VerifyCheckpoint),
             "CHECKPOINT", checkpoint_.path);

    CLI::App& merge = add("merge", "Copy V2 checkpoints into one", MergeCheckpoints);
    merge.add_option("INPUT", checkpoint_.inputs, "V2 prefixes")->required();
    AddValue(merge, "--out", checkpoint_.out, "PREFIX", "Prefix of the result")->required();
    merge.add_flag("--move", checkpoint_.moves, "Take the inputs' files, which are then gone");
    merge.add_flag("--replace", checkpoint_.replaces, "Allow an --out that exists");

    CLI::App& diff = add("diff", "Compare two checkpoints, tensor by tensor", DiffCheckpoints);
    add_path(diff, "FIRST", checkpoint_.path);
    add_path(diff, "SECOND", checkpoint_.other);
  }

  void AddNewPlugin() {
    CLI::App& command =
        *app_.add_subcommand("new-plugin", "Write a plugin's project to start from");
    command.callback([this] { plain_action_ = [this] { return NewPlugin(new_plugin_); }; });
    command.add_option("NAME", new_plugin_.name, "Name of the plugin")->required();
    command.add_option("DIR", new_plugin_.folder, "New or empty folder")->required();
    command.add_flag("--c", new_plugin_.in_c, "Write it in C, not C++");
  }

  void AddConform() {
    CLI::App& command = *app_.add_subcommand("conform", "Test a plugin against the reference");
    command.callback([this] { plain_action_ = [this] { return conform::Run(conform_); }; });
    command.excludes(app_.get_option("--config"));
    command.add_option("PLUGIN", conform_.plugin, "The plugin's .so file")->required();
    AddNames(command, "--option", conform_.plugin_options, "KEY=VALUE", "Option for the plugin");
    AddNames(command, "--op", conform_.ops, "PATTERN", "Test only these ops");
    AddValue(command, "--case", conform_.only_case, "PATTERN", "Run only these cases");
    AddNames(command, "--cases", conform_.case_files, "FILE",
             "Run these instead: a file of recipes, or a folder that `compare` wrote");
    AddValue(command, "--reference", conform_.reference, "PLUGIN",
             "Plugin to ask before cpu-portable");
    command.add_option("--precision", conform_.precision, "Hold floats only to this precision")
        ->check(CLI::IsMember({"tf32", "half", "bfloat16"}));
    command.add_option("--seed", conform_.seed, "Decides all inputs")->capture_default_str();
    AddNumber(command, "--timeout", conform_.timeout, CLI::Range(0.001, 1e6).description(""),
              "Seconds after which a case counts as hung");
    AddNumber(command, "--graphs", conform_.graphs, CLI::Range(1, 100'000).description(""),
              "The most random graphs for each op that the plugin claims");
    AddValue(command, "--junit", conform_.junit, "FILE", "Also write JUnit XML");
    command.add_flag("--timings", conform_.timings, "Time each op, and the reference");
    command.add_flag("--verbose", conform_.verbose, "List every case");
    command.add_flag("--in-process", conform_.in_process, "Do not fork, for a debugger's sake");
  }

  // The server reads its own flags, --help too.
  void AddServe() {
    CLI::App& command = *app_.add_subcommand("serve", "Serve models, as TensorFlow Serving does");
    command.prefix_command()->fallthrough(false)->set_help_flag();
    command.callback([&] { plain_action_ = [&] { return Serve(config_, command.remaining()); }; });
  }

  CLI::App app_{"Runs TensorFlow graphs on kernels that plugins bring.", "opdock"};
  std::string config_;
  bool as_json_ = false;
  ModelOptions model_;
  TuneOptions tune_;
  CheckpointOptions checkpoint_;
  NewPluginOptions new_plugin_;
  conform::Options conform_;
  Action action_;
  std::function<int()> plain_action_;  // for a command that must not start a runtime here
};

// Messages quote names from files.
void PrintError(const std::string& message) {
  std::istringstream lines("opdock: " + message);
  for (std::string line; std::getline(lines, line);) std::cerr << EscapeControls(line) << '\n';
}

}  // namespace
}  // namespace opdock::cli

int main(int argc, char** argv) {
  try {
    return opdock::cli::Program().Main(argc, argv);
  } catch (const opdock::Error& error) {
    opdock::cli::PrintError(std::string(NameOf(error.code())) + ": " + error.what());
  } catch (const std::exception& error) {
    opdock::cli::PrintError(error.what());
  }
  return 1;
}
