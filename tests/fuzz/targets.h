// What the fuzzer and the corpus test feed their inputs to. A target throws Error to refuse one.
#pragma once

#include "support/support.h"

namespace opdock::fuzz {

using Target = void (*)(std::string_view input);

// By the names of their folders in corpus/.
const std::map<std::string, Target>& Targets();

void Table(std::string_view input);
void Bundle(std::string_view input);
void SliceSpec(std::string_view input);
void GraphDef(std::string_view input);
void SavedModel(std::string_view input);
void ConfigFile(std::string_view input);
void Npy(std::string_view input);
void Vocabulary(std::string_view input);
void RestRequest(std::string_view input);
void GrpcRequest(std::string_view input);

// Whether `action` succeeded. A refusal must be an Error of a fitting code: all else is thrown on.
bool Succeeds(const std::function<void()>& action);

// The only folder in which the ops of Confined() may open files.
const testing::TempFolder& Folder();
// With little memory, so that an input cannot buy much time.
const Runtime& Confined();

// For an input that stands for several things. There are at least `count` parts.
std::vector<std::string> PartsOf(std::string_view input, size_t count);

}  // namespace opdock::fuzz
