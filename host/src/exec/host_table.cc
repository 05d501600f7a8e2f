#include "exec/host_table.h"

#include "autodiff/gradients.h"
#include "exec/call.h"
#include "passes/compilation.h"
#include "passes/place/claims.h"

namespace opdock::internal {

const od_host& HostTable() {
  static const od_host kTable = [] {
    od_host host{.struct_size = sizeof(od_host), .abi_version = OD_ABI_VERSION};
    AddRegistryEntries(host);
    AddInferenceEntries(host);
    AddGradientEntries(host);
    AddClaimEntries(host);
    AddCompilationEntries(host);
    AddCallEntries(host);
    AddFileEntries(host);
    AddRecordEntries(host);
    return host;
  }();
  return kTable;
}

}  // namespace opdock::internal
