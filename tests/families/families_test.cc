// An op's kernel lies in the file whose namesake in std-ops defines the op.
#include <gtest/gtest.h>

#include <map>

#include "portable/op_files.h"
#include "std_ops/op_files.h"

namespace {

std::string current_file;
std::map<std::string, std::string> defining_files;  // by op

od_status* NoteOp(const od_load* /*load*/, const od_op* op) {
  const std::string signature = op->signature;
  defining_files[signature.substr(0, signature.find('('))] = current_file;
  return nullptr;
}

od_status* CheckKernel(const od_load* /*load*/, const od_kernel* kernel) {
  EXPECT_EQ(current_file, defining_files[kernel->op]) << "for the kernel of " << kernel->op;
  return nullptr;
}

TEST(Families, PortableKernelsLieWhereTheirOpsDo) {
  static constexpr od_host kHost{.register_op = NoteOp, .register_kernel = CheckKernel};
  od::detail::host_table = &kHost;
  od::Plugin plugin(nullptr);
  const auto register_all = [&](const auto& files) {
    for (const auto& file : files) {
      current_file = file.name;
      file.register_ops(plugin);
    }
  };
  register_all(std_ops::kOpFiles);
  register_all(portable::kOpFiles);
  EXPECT_EQ(defining_files["LRN"], "normalization");
}

}  // namespace
