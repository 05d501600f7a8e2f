// Turns the signatures of ops into C++ builders and into their reference page.
#pragma once

#include <opdock/runtime.h>

namespace opdock::generator {

// An op as its builder presents it. Attributes that the inputs determine appear in neither list.
struct Builder {
  explicit Builder(OpInfo info);

  OpInfo op;
  std::vector<AttrSpec> required;  // parameters, after the inputs
  std::vector<AttrSpec> optional;  // members of the options struct
  std::string held_attr;           // the attribute that is the dtype of the first input's variable
};

std::string Header(const std::vector<Builder>& builders);
std::string Source(const std::vector<Builder>& builders);
// Each entry names those of `plugins` that have a kernel for its op.
std::string Reference(const std::vector<Builder>& builders,
                      const std::vector<PluginInfo>& plugins = {});

}  // namespace opdock::generator
