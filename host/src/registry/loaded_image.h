// A library as the system loader has mapped it. `library` is a handle from dlopen.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace opdock::internal {

// The library that the system loader has under this path, or null.
using LibraryHandle = std::unique_ptr<void, int (*)(void*)>;
LibraryHandle FindLoaded(const std::filesystem::path& path);

// The notes in its memory, in hex, among which is its build id.
std::string NotesOf(void* library);

// The names of the libraries that it needs, directly or not, whose build in memory is not the one
// in `folder`, or else in the file that they came from. Only those with a build id can tell.
std::vector<std::string> FindStaleLibraries(void* library, const std::filesystem::path& folder);

// Replaces its pages by copies at the same addresses. Writing over a library's file changes the
// code that runs, and `cp` first empties the file, which takes even the modified pages away.
// Loading a copy of the file instead would need a writable folder, and would move $ORIGIN.
// Nothing else may be using the library yet.
void DetachFromFile(void* library, const std::filesystem::path& path);
// Comes after a library is closed.
void ReleaseFilesOfUnloadedLibraries();

}  // namespace opdock::internal
