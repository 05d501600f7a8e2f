// Drafts: files that a save is still writing, or that a dead one has left.
//
// A writer holds an flock on its draft, but on some network file systems only its own machine sees
// that lock. So a draft's name says who made it:
//
//   .opdock-HOST-MOUNT-PROCESS-RANDOM.draft
//
// MOUNT stands for one mount of the file system during one boot of HOST: as far as a lock is sure
// to reach.
#pragma once

#include "file_system.h"

namespace checkpoint {

// Starts the names of drafts, and the suffixes of aliases.
inline constexpr std::string_view kTemporaryMark = ".opdock-";

// Sixteen digits.
std::string Hex(uint64_t number);

// An unused name in `folder`, which must exist.
std::string DraftPath(const std::string& folder);
bool IsDraftName(std::string_view name);

// Whether the draft's writer is known to be gone. One that may be at work on another machine counts
// as gone once it has not touched the draft for a day.
bool IsDeadDraft(const od::Call& call, const std::string& folder, const std::string& name);

}  // namespace checkpoint
