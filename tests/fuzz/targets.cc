#include "targets.h"

namespace opdock::fuzz {

const std::map<std::string, Target>& Targets() {
  static const std::map<std::string, Target> kTargets = {
#ifdef OPDOCK_SERVE
      {"rest-request", RestRequest},
      {"grpc-request", GrpcRequest},
#endif
      {"table", Table},
      {"bundle", Bundle},
      {"slice-spec", SliceSpec},
      {"graph", GraphDef},
      {"saved-model", SavedModel},
      {"config", ConfigFile},
      {"npy", Npy},
      {"vocabulary", Vocabulary}};
  return kTargets;
}

bool Succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() == Code::kInternal || error.code() == Code::kUnknown) throw;
    return false;
  }
}

const testing::TempFolder& Folder() {
  static const testing::TempFolder kFolder;
  return kFolder;
}

const Runtime& Confined() {
  static const Runtime kRuntime(
      {.threads = 1,
       .memory_limit = 8 << 20,
       .files = {.read = {{Folder().path()}}, .write = {{Folder().path()}}}});
  return kRuntime;
}

std::vector<std::string> PartsOf(std::string_view input, size_t count) {
  constexpr std::string_view kSeparator = "\n--\n";
  std::vector<std::string> parts;
  for (size_t end = 0; (end = input.find(kSeparator)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  parts.emplace_back(input);
  parts.resize(std::max(parts.size(), count));
  return parts;
}

}  // namespace opdock::fuzz
