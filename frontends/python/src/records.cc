// TFRecord files and TensorBoard's event files, which opdock/train.py presents.
#include <opdock/events.h>
#include <opdock/records.h>
#include <opdock/train/examples.h>

#include <mutex>

#include "bindings.h"
#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using namespace nb::literals;

struct PyReader {
  RecordReader reader;
  std::shared_ptr<std::mutex> in_use = std::make_shared<std::mutex>();
};

std::vector<std::filesystem::path> ToPaths(nb::handle files) {
  const bool is_one = nb::isinstance<nb::str>(files) || nb::isinstance<nb::bytes>(files) ||
                      nb::hasattr(files, "__fspath__");
  if (is_one) return {ToPath(files)};
  std::vector<std::filesystem::path> paths;
  for (const nb::handle file : files) paths.emplace_back(ToPath(file));
  return paths;
}

nb::object NextBatch(PyReader& self) {
  std::optional<Tensor> batch;
  {
    const Unlocked unlocked;
    const std::lock_guard lock(*self.in_use);
    batch = self.reader.Next();
  }
  if (!batch) throw nb::stop_iteration();
  return FromTensor(std::move(*batch));
}

nb::dict ParseExamples(const Scope& scope, nb::handle serialized, const nb::dict& specs) {
  std::map<std::string, train::Feature> features;
  for (const auto [key, spec] : specs) {
    if (!IsSequence(spec) || nb::len(spec) != 2) RefuseType(spec, "a dtype and a shape");
    features[ToBytes(key)] = {ToDType(spec[0]), ToShape(spec[1])};
  }
  const Graph& graph = scope.graph();
  return OutputsByName(graph, train::ParseExamples(scope, ToOutput(graph, serialized), features));
}

void AddHistogram(EventWriter& self, nb::handle tag, nb::handle values, int64_t step) {
  const RunsDeferred at_the_end;
  self.AddHistogram(ToBytes(tag), ToTensor(values, DType::kFloat64), step);
}

}  // namespace

void BindRecords(nb::module_& module) {
  nb::class_<PyReader>(module, "RecordReader")
      .def(
          "__init__",
          [](PyReader* self, nb::handle files, int64_t batch_size, int64_t shuffle_buffer,
             uint64_t seed, std::optional<int64_t> epochs, int shard, int shards, int64_t skip,
             int prefetch) {
            if (epochs == 0) throw nb::value_error("epochs must be 1 or more, or None for no end");
            const RecordOptions options{batch_size, shuffle_buffer, seed, epochs.value_or(0),
                                        shard,      shards,         skip, prefetch};
            new (self) PyReader{RecordReader(ToPaths(files), options)};
          },
          "files"_a, "batch_size"_a = 1, nb::kw_only(), "shuffle_buffer"_a = 1, "seed"_a = 0,
          "epochs"_a.none() = 1, "shard"_a = 0, "shards"_a = 1, "skip"_a = 0, "prefetch"_a = 2)
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", NextBatch);
  module.def("parse_examples", ParseExamples, "scope"_a, "serialized"_a, "features"_a);

  nb::class_<EventWriter>(module, "EventWriter")
      .def(
          "__init__",
          [](EventWriter* self, nb::handle folder, std::optional<int64_t> resumes_at) {
            new (self) EventWriter(ToPath(folder), resumes_at);
          },
          "folder"_a, nb::kw_only(), "resumes_at"_a = nb::none())
      .def_prop_ro("path", [](const EventWriter& self) { return FromPath(self.path()); })
      .def(
          "add_scalar",
          [](EventWriter& self, nb::handle tag, double value, int64_t step) {
            self.AddScalar(ToBytes(tag), value, step);
          },
          "tag"_a, "value"_a, "step"_a)
      .def("add_histogram", AddHistogram, "tag"_a, "values"_a, "step"_a)
      .def("add_graph", &EventWriter::AddGraph, "graph"_a);
}

}  // namespace opdock::python
