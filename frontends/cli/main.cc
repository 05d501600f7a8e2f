// The command line of `opdock`. It exits with 1 if the work fails, and with 2 for wrong usage.

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>

#include "commands.h"

namespace opdock::cli {
namespace {

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", "opdock " + std::string(Version()));
    app_.add_option("--config", config_,
                    "TOML file that chooses the plugins (default: $OPDOCK_CONFIG)")
        ->type_name("FILE");
    app_.require_subcommand(1);
    app_.fallthrough();
    AddPlugins();
    AddRun();
    AddExplain();
    AddCheckpoint();
  }

  int Main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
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

  static void AddNames(CLI::App& command, const char* flag, std::vector<std::string>& names,
                       const char* form, const char* summary) {
    command.add_option(flag, names, summary)->type_name(form)->allow_extra_args(false);
  }

  void AddModel(CLI::App& command) {
    command
        .add_option("MODEL", model_.model, "GraphDef file: binary, or text if it ends in .pbtxt")
        ->required();
    AddNames(command, "--fetch", model_.fetches, "NAME", "Tensor to compute: node or node:index");
    AddNames(command, "--target", model_.targets, "NAME", "Node to run for its effect");
  }

  void AddPlugins() {
    AddCommand(app_, "plugins", "Show the loaded plugins, with their versions, ops and devices",
               [this](const Runtime& runtime) { return ListPlugins(runtime, as_json_); })
        .add_flag("--json", as_json_, "Print JSON");
  }

  void AddRun() {
    CLI::App& command = AddCommand(app_, "run", "Run a model on .npy files",
                                   [this](const Runtime& runtime) { return Run(runtime, model_); });
    AddModel(command);
    AddNames(command, "--feed", model_.feeds, "NAME=FILE.npy", "Value for a tensor");
    AddNames(command, "--init", model_.initializers, "NAME", "Node to run first, on its own");
    command.add_option("--out", model_.out, "Folder that gets a .npy file for each fetch")
        ->type_name("DIR");
  }

  void AddExplain() {
    CLI::App& command =
        AddCommand(app_, "explain", "Show which plugin would run each node, and why",
                   [this](const Runtime& runtime) { return Explain(runtime, model_, as_json_); });
    AddModel(command);
    AddNames(command, "--feed", model_.feeds, "NAME", "Tensor to count as fed, like placeholders");
    command.add_flag("--json", as_json_, "Print JSON");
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
    show.add_option("--slice", checkpoint_.slice, "START,LENGTH or - for each axis, as in 0,10:-")
        ->type_name("EXTENTS");
    show.add_option("--limit", checkpoint_.limit, "Most elements to print")
        ->check(CLI::NonNegativeNumber.description(""))
        ->capture_default_str();
    show.add_option("--out", checkpoint_.out, "File to write")->type_name("FILE.npy");

    add_path(add("verify", "Read every tensor and check its checksum", VerifyCheckpoint),
             "CHECKPOINT", checkpoint_.path);

    CLI::App& merge = add("merge", "Move V2 checkpoints into one; the inputs are gone afterwards",
                          MergeCheckpoints);
    merge.add_option("INPUT", checkpoint_.inputs, "V2 prefixes")->required();
    merge.add_option("--out", checkpoint_.out, "Prefix of the result")
        ->type_name("PREFIX")
        ->required();

    CLI::App& diff = add("diff", "Compare two checkpoints, tensor by tensor", DiffCheckpoints);
    add_path(diff, "FIRST", checkpoint_.path);
    add_path(diff, "SECOND", checkpoint_.other);
  }

  CLI::App app_{"Runs TensorFlow graphs on kernels that plugins bring.", "opdock"};
  std::string config_;
  bool as_json_ = false;
  ModelOptions model_;
  CheckpointOptions checkpoint_;
  Action action_;
};

}  // namespace
}  // namespace opdock::cli

int main(int argc, char** argv) {
  try {
    return opdock::cli::Program().Main(argc, argv);
  } catch (const opdock::Error& error) {
    std::cerr << "opdock: " << NameOf(error.code()) << ": " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "opdock: " << error.what() << '\n';
  }
  return 1;
}
