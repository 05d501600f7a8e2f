// `opdock checkpoint`. The checkpoint plugin's ops do all the reading and writing.

#include <fmt/format.h>
#include <opdock/escape.h>

#include <map>

#include "commands.h"
#include "io/elements.h"
#include "io/npy.h"

namespace opdock::cli {
namespace {

struct Entry {
  DType dtype;
  Shape shape;
  std::string slices;  // the extents of each, joined by spaces; empty for an unsliced tensor

  int64_t size() const {
    int64_t count = 1;
    for (const int64_t dim : shape.dims()) count *= dim;
    return count;
  }
  std::string ToString() const { return fmt::format("{}{}", NameOf(dtype), shape.ToString()); }
};

std::vector<Tensor> RunOp(const Runtime& runtime, const std::string& op,
                          const std::vector<Tensor>& arguments, const Attrs& attrs = {}) {
  Graph graph(runtime);
  std::vector<Output> inputs;
  inputs.reserve(arguments.size());
  for (const Tensor& argument : arguments) inputs.push_back(graph.Constant(argument));
  const Operation node = graph.Add(op, inputs, attrs, "checkpoint");
  return Session(graph).Run({}, node.outputs(), {node});
}

std::map<std::string, Entry> List(const Runtime& runtime, const std::string& path) {
  const std::vector<Tensor> columns = RunOp(runtime, "ListCheckpoint", {Tensor::Scalar(path)});
  const size_t rank = columns[2].dims()[1];
  std::map<std::string, Entry> entries;
  for (int64_t i = 0; i < columns[0].size(); ++i) {
    const std::span<const int64_t> padded = columns[2].values<int64_t>().subspan(i * rank, rank);
    entries.emplace(columns[0].values<String>()[i].view(),
                    Entry{static_cast<DType>(columns[1].values<int32_t>()[i]),
                          std::vector(padded.begin(), std::ranges::find(padded, -1)),
                          std::string(columns[3].values<String>()[i].view())});
  }
  return entries;
}

bool IsReadable(DType dtype) {
  return SizeOf(dtype) > 0 && dtype != DType::kVariant && dtype != DType::kResource;
}

Tensor Read(const Runtime& runtime, const std::string& path, const std::string& name, DType dtype,
            const std::string& spec = "") {
  return RunOp(runtime, "RestoreV2",
               {Tensor::Scalar(path), Tensor::Strings({1}, {name}), Tensor::Strings({1}, {spec})},
               {{"dtypes", std::vector{dtype}}})[0];
}

std::string Counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// One line for each innermost row.
void PrintValues(const Tensor& tensor, int64_t limit) {
  const int64_t count = std::min(tensor.size(), limit);
  for (int64_t i = 0; i < count; ++i) {
    const bool ends_line = i + 1 == count || (i + 1) % tensor.dims().back() == 0;
    fmt::print("{}{}", io::FormatElement(tensor, i), ends_line ? '\n' : ' ');
  }
  if (count < tensor.size()) {
    fmt::print("... and {} more; see --limit, --slice and --out\n", tensor.size() - count);
  }
}

// How one tensor differs between two checkpoints; empty if it does not.
std::string DescribeChange(const Runtime& runtime, const CheckpointOptions& options,
                           const std::string& name, const Entry& a, const Entry& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return a.ToString() + " against " + b.ToString();
  if (!IsReadable(a.dtype)) return "not compared, as its dtype cannot be read";
  const io::Difference difference = io::Compare(Read(runtime, options.path, name, a.dtype),
                                                Read(runtime, options.other, name, b.dtype));
  if (difference.count == 0) return "";
  std::string text =
      fmt::format("differs in {} of {}", difference.count, Counted(a.size(), "element"));
  if (a.dtype != DType::kString) text += fmt::format(", by up to {:g}", difference.largest);
  return text;
}

// A V1 file of that name counts too: the new checkpoint would hide it.
void RequireUnused(const std::filesystem::path& prefix) {
  const std::string name = prefix.filename();
  std::error_code ignored;  // the merge says what is wrong with the folder
  for (const auto& entry :
       std::filesystem::directory_iterator(absolute(prefix).parent_path(), ignored)) {
    const std::string other = entry.path().filename();
    const bool is_part = other == name + ".index" || other.starts_with(name + ".data-");
    if (!is_part && (other != name || entry.is_directory(ignored))) continue;
    throw Error(Code::kAlreadyExists,
                fmt::format("{} exists; choose another --out, or add --replace",
                            (prefix.parent_path() / other).string()));
  }
}

}  // namespace

int ListCheckpoint(const Runtime& runtime, const CheckpointOptions& options) {
  constexpr size_t kWidestName = 80;
  const std::map<std::string, Entry> entries = List(runtime, options.path);
  size_t width = 0;
  for (const auto& [name, entry] : entries) width = std::max(width, io::Escape(name).size());
  uint64_t elements = 0;
  for (const auto& [name, entry] : entries) {
    fmt::print("{:{}}  {}{}\n", io::Escape(name), std::min(width, kWidestName), entry.ToString(),
               entry.slices.empty() ? "" : "  in slices " + entry.slices);
    elements += entry.size();
  }
  fmt::print("{}, {}\n", Counted(entries.size(), "tensor"), Counted(elements, "element"));
  return 0;
}

int ShowTensor(const Runtime& runtime, const CheckpointOptions& options) {
  const std::map<std::string, Entry> entries = List(runtime, options.path);
  const auto found = entries.find(options.name);
  if (found == entries.end()) {
    throw Error(Code::kNotFound,
                fmt::format("{} has no tensor '{}'; `opdock checkpoint ls` lists those it has",
                            options.path, options.name));
  }
  const Entry& entry = found->second;
  if (!IsReadable(entry.dtype)) {
    throw Error(Code::kUnimplemented, fmt::format("'{}' is {}, a dtype that cannot be read",
                                                  options.name, entry.ToString()));
  }
  const std::string spec =
      options.slice.empty()
          ? ""
          : fmt::format("{} {}", fmt::join(entry.shape.dims(), " "), options.slice);
  const Tensor tensor = Read(runtime, options.path, options.name, entry.dtype, spec);
  if (!options.out.empty()) io::WriteNpy(options.out, tensor);
  fmt::print("{}  {}{}{}\n", io::Escape(options.name), NameOf(entry.dtype),
             tensor.shape().ToString(), options.out.empty() ? "" : "  " + options.out);
  if (options.out.empty()) PrintValues(tensor, options.limit);
  return 0;
}

int VerifyCheckpoint(const Runtime& runtime, const CheckpointOptions& options) {
  const Tensor problems = RunOp(runtime, "VerifyCheckpoint", {Tensor::Scalar(options.path)})[0];
  int64_t sound = 0;
  for (const std::string_view problem : problems.values<String>()) {
    if (problem.empty()) {
      ++sound;
    } else {
      fmt::print("{}\n", EscapeControls(problem));
    }
  }
  fmt::print("{}: {} of {} sound\n", options.path, sound, Counted(problems.size(), "tensor"));
  return sound == problems.size() ? 0 : 1;
}

int MergeCheckpoints(const Runtime& runtime, const CheckpointOptions& options) {
  RequireNamedPrefix(options.out);
  if (!options.replaces) RequireUnused(options.out);
  const std::vector<Tensor> paths = {Tensor::Strings({std::ssize(options.inputs)}, options.inputs),
                                     Tensor::Scalar(options.out)};
  if (options.moves) {
    RunOp(runtime, "MergeV2Checkpoints", paths, {{"delete_old_dirs", false}});
  } else {
    RunOp(runtime, "CopyCheckpoints", paths);
  }
  fmt::print("{}: {}\n", options.out, Counted(List(runtime, options.out).size(), "tensor"));
  return 0;
}

int DiffCheckpoints(const Runtime& runtime, const CheckpointOptions& options) {
  const std::map<std::string, Entry> first = List(runtime, options.path);
  const std::map<std::string, Entry> second = List(runtime, options.other);
  std::map<std::string, Entry> all = first;
  all.insert(second.begin(), second.end());
  size_t equal = 0;
  for (const auto& [name, entry] : all) {
    const std::string change =
        first.contains(name) && second.contains(name)
            ? DescribeChange(runtime, options, name, entry, second.at(name))
            : "only in " + (first.contains(name) ? options.path : options.other);
    if (change.empty()) {
      ++equal;
    } else {
      fmt::print("{}: {}\n", io::Escape(name), change);
    }
  }
  fmt::print("{} of {} equal\n", equal, Counted(all.size(), "tensor"));
  return equal == all.size() ? 0 : 1;
}

}  // namespace opdock::cli
