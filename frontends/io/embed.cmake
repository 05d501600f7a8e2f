# A script: writes OUTPUT, which defines FUNCTION of embedded.h with the text files under FOLDER
# that match PATTERN.
file(GLOB_RECURSE names RELATIVE "${FOLDER}" "${FOLDER}/${PATTERN}")
set(entries "")
foreach(name IN LISTS names)
  file(READ "${FOLDER}/${name}" text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"io/embedded.h\"
std::span<const opdock::io::EmbeddedFile> opdock::io::${FUNCTION}() {
static constexpr EmbeddedFile kFiles[] = {\n${entries}};
return kFiles;
}\n")
