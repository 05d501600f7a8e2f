// Work in a child process, which may crash or hang.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace opdock::conform {

using Message = std::vector<std::string>;
using Post = std::function<void(const Message&)>;

// Runs `work` in a child, and hands what it posts to `receive`. The child is killed once it has
// been silent for `timeout` seconds. Returns how it died, or nothing if it finished. What `work`
// throws is thrown here. The caller must have no other threads.
std::string RunInChild(const std::function<void(const Post&)>& work, const Post& receive,
                       double timeout);

}  // namespace opdock::conform
