// A library as the system loader has mapped it. `library` is a handle from dlopen.
#pragma once

#include <string>

namespace opdock::internal {

// The notes in its memory, in hex, among which is its build id.
std::string NotesOf(void* library);

// Replaces its pages by copies at the same addresses. Writing over a library's file changes the
// code that runs, and `cp` first empties the file, which takes even the modified pages away.
// Loading a copy of the file instead would need a writable folder, and would move $ORIGIN.
// Nothing else may be using the library yet.
void DetachFromFile(void* library, const std::string& name);

}  // namespace opdock::internal
