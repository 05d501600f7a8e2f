#include "serve/rest/json_reader.h"

namespace opdock::serve::json {
namespace {

// Fresh buffers cost a page fault for each 4 KiB, so a thread keeps its parser for all but the
// largest bodies. It reads one document at a time.
constexpr size_t kLargestForKeptParser = 8 << 20;

}  // namespace

Document::Document(std::string& body) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const size_t size = body.size();
  body.append(simdjson::SIMDJSON_PADDING, '\0');
  text_ = std::string_view(body).substr(0, size);
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());

  thread_local simdjson::ondemand::parser kept_parser;
  simdjson::ondemand::parser& parser = size <= kLargestForKeptParser ? kept_parser : own_parser_;
  const simdjson::error_code error =
      parser.iterate(text_.data(), text_.size(), text_.size() + simdjson::SIMDJSON_PADDING)
          .get(document_);
  if (error == simdjson::EMPTY) Refuse("JSON Parse error: The document is empty");
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error != simdjson::SUCCESS) Refuse("JSON Parse error: {}", simdjson::error_message(error));
  const char first = text_[text_.find_first_not_of(" \t\r\n")];
  if (first != '{') RefuseForm("Is not object");
}

std::string Document::SignatureName() {
  constexpr std::string_view kKey = "signature_name";
  // It may come after the tensors. Searching the text is quicker than walking past those.
  std::string name;
  if (text_.find(kKey) == text_.npos && text_.find('\\') == text_.npos) return name;
  ReadMembers([&](std::string_view key, Value& value) {
    if (key != kKey) return;
    if (!IsString(value)) {
      RefuseForm("not formatted correctly. 'signature_name' key must be a string value.");
    }
    name = Checked(value.get_string());
  });
  return name;
}

void Document::RefuseForm(std::string_view problem) const {
  Refuse("JSON Value: {} {}", text_.substr(0, kLongestQuote), problem);
}

void Document::RefuseSyntax(simdjson::error_code code) {
  const char* place = nullptr;
  if (code == simdjson::INCOMPLETE_ARRAY_OR_OBJECT ||
      document_.current_location().get(place) != simdjson::SUCCESS) {
    Refuse("JSON Parse error: The document does not end with the brace that closes its object.");
  }
  Refuse("JSON Parse error: Invalid value, or a missing comma, colon or bracket near offset: {}",
         place - text_.data());
}

void Document::RequireEnd() {
  const char* place = nullptr;
  if (document_.current_location().get(place) != simdjson::SUCCESS) return;
  Refuse("JSON Parse error: The document root must not be followed by other values. at offset: {}",
         place - text_.data());
}

}  // namespace opdock::serve::json
