// Linked into a program, this uses the program's own protobuf before main and after it.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <cstdlib>

namespace {

void UseProtobuf() {
  google::protobuf::FileDescriptorProto file;
  file.set_name("own.proto");
  google::protobuf::FileDescriptorProto parsed;
  if (!parsed.ParseFromString(file.SerializeAsString()) || parsed.name() != "own.proto") {
    std::abort();
  }
  // If the two shared one protobuf, this pool would know opdock's messages.
  const auto* pool = google::protobuf::DescriptorPool::generated_pool();
  if (pool->FindFileByName("opdock_graph.proto") != nullptr) std::abort();
}

[[gnu::constructor]] void Before() { UseProtobuf(); }
[[gnu::destructor]] void After() { UseProtobuf(); }

}  // namespace
