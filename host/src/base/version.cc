#include <opdock/runtime.h>

namespace opdock {

std::string_view Version() { return OPDOCK_VERSION; }

}  // namespace opdock
