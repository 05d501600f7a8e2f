// The two kinds of file that exist only during a save, or after one that died.
//
//   .opdock-*.draft             A file being written. See draft.h.
//   DATA.opdock-FINGERPRINT     An *alias*: what the index with that fingerprint means by the data
//                               file DATA. Readers of that index prefer it, and all others ignore
//                               it, so it is harmless even if TensorFlow saves over the prefix.
#pragma once

#include <optional>

#include "file_system.h"

namespace checkpoint {

std::string AliasPath(const std::string& data_path, uint64_t fingerprint);

// A hash of all the file's bytes. Those of an index include the checksums of its data.
uint64_t Fingerprint(const od::Call& call, const fs::File& file);
// Nothing if there is no such file.
std::optional<uint64_t> FindFingerprint(const od::Call& call, const std::string& path);

// Where the index with this fingerprint has the data file `data_path`.
std::string LocateData(const od::Call& call, const std::string& data_path, uint64_t fingerprint);

// Gives an alias the data file's own name.
void TryPromote(const od::Call& call, const std::string& alias,
                const std::string& data_path) noexcept;

// Removes the drafts of dead writers, and promotes or removes their aliases. What fails stays for
// the next time.
void ClearLeftovers(const od::Call& call, const std::string& folder);

}  // namespace checkpoint
