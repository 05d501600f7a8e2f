#include "options.h"

#include <google/protobuf/unknown_field_set.h>

#include <utility>

#include "runtime.h"
#include "status.h"

namespace opdock::tf {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

enum ConfigField : uint8_t {
  kDeviceCount = 1,
  kIntraOpThreads = 2,
  kInterOpThreads = 5,
  kSoftPlacement = 7,
  kOperationTimeout = 11,
};
constexpr int kRunTimeout = 2;

// By field number.
constexpr std::array<std::string_view, 18> kConfigNames = {"",
                                                           "device_count",
                                                           "intra_op_parallelism_threads",
                                                           "placement_period",
                                                           "device_filters",
                                                           "inter_op_parallelism_threads",
                                                           "gpu_options",
                                                           "allow_soft_placement",
                                                           "log_device_placement",
                                                           "use_per_session_threads",
                                                           "graph_options",
                                                           "operation_timeout_in_ms",
                                                           "session_inter_op_thread_pool",
                                                           "rpc_options",
                                                           "cluster_def",
                                                           "isolate_session_state",
                                                           "experimental",
                                                           "share_cluster_devices_in_session"};
constexpr std::array<std::string_view, 9> kRunNames = {"",
                                                       "trace_level",
                                                       "timeout_in_ms",
                                                       "inter_op_thread_pool",
                                                       "",
                                                       "output_partition_graphs",
                                                       "debug_options",
                                                       "report_tensor_allocations_upon_oom",
                                                       "experimental"};

// Calls `visit` with each field of a message.
template <class Visit>
void ForEachField(std::string_view bytes, std::string_view kind, const Visit& visit) {
  UnknownFieldSet fields;
  Require(std::in_range<int>(bytes.size()) &&
              fields.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "these {} bytes are no binary {}", bytes.size(), kind);
  for (int i = 0; i < fields.field_count(); ++i) visit(fields.field(i));
}

bool IsNumber(const UnknownField& field, int number) {
  return field.number() == number && field.type() == UnknownField::TYPE_VARINT;
}

bool IsBytes(const UnknownField& field, int number) {
  return field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
}

// Negative numbers count as zero.
template <class Number>
Number ValueOf(const UnknownField& field) {
  return std::max(static_cast<Number>(field.varint()), Number{0});
}

void NoteIgnored(std::string_view kind, std::span<const std::string_view> names, int number) {
  const bool is_known = number < std::ssize(names) && !names[number].empty();
  NoteOnce(fmt::format("field {} of {} has no effect in opdock",
                       is_known ? std::string(names[number]) : std::to_string(number), kind));
}

// Gives the numbers of the fields that it ignored.
std::vector<int> ParseConfig(std::string_view config, SessionOptions& options) {
  std::vector<int> ignored;
  ForEachField(config, "ConfigProto", [&](const UnknownField& field) {
    if (IsBytes(field, kDeviceCount)) {
      std::string name;
      int count = 0;
      ForEachField(field.length_delimited(), "device_count", [&](const UnknownField& part) {
        if (IsBytes(part, 1)) name = part.length_delimited();
        if (IsNumber(part, 2)) count = ValueOf<int>(part);
      });
      options.device_counts[name] = count;
    } else if (IsNumber(field, kIntraOpThreads)) {
      options.threads = ValueOf<int>(field);
    } else if (IsNumber(field, kSoftPlacement)) {
      options.soft_placement = field.varint() != 0;
    } else if (IsNumber(field, kOperationTimeout)) {
      options.timeout = std::chrono::milliseconds(ValueOf<int64_t>(field));
    } else if (!IsNumber(field, kInterOpThreads) || ValueOf<int>(field) > 1) {
      // A run's nodes run one at a time, which is all that one inter-op thread asks for.
      ignored.push_back(field.number());
    }
  });
  return ignored;
}

}  // namespace

std::string_view CheckedConfig(std::string_view config) {
  SessionOptions options;
  ParseConfig(config, options);
  return config;
}

SessionOptions ReadConfig(std::string_view config, bool soft_placement) {
  const int available = DefaultRuntime().threads();
  SessionOptions options{.soft_placement = soft_placement};
  for (const int number : ParseConfig(config, options)) {
    NoteIgnored("ConfigProto", kConfigNames, number);
  }
  if (options.threads > available) {
    NoteOnce(fmt::format("intra_op_parallelism_threads is {}, but the runtime has only {}",
                         options.threads, available));
  }
  return options;
}

RunOptions ReadRunOptions(std::string_view bytes) {
  RunOptions options;
  ForEachField(bytes, "RunOptions", [&](const UnknownField& field) {
    if (!IsNumber(field, kRunTimeout)) return NoteIgnored("RunOptions", kRunNames, field.number());
    options.timeout = std::chrono::milliseconds(ValueOf<int64_t>(field));
  });
  return options;
}

}  // namespace opdock::tf
