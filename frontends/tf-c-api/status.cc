// TF_Status and TF_Buffer.

#include "status.h"

#include <algorithm>
#include <cstdlib>

namespace opdock::tf {

void Throw(Code code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void StoreCurrentError(TF_Status& status) {
  try {
    throw;
  } catch (const Error& error) {
    status = {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    status = {Code::kResourceExhausted, "out of memory"};
  } catch (const std::exception& error) {
    status = {Code::kInternal, error.what()};
  }
}

void Fill(TF_Buffer* buffer, std::string_view bytes) {
  Require(buffer != nullptr && buffer->data == nullptr, "the output buffer must be an empty one");
  auto* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) throw std::bad_alloc();
  *std::ranges::copy(bytes, copy).out = '\0';
  *buffer = {copy, bytes.size(), [](void* data, size_t /*length*/) { std::free(data); }};
}

TF_Buffer* NewBuffer(std::string_view bytes) {
  TF_Buffer buffer{};
  Fill(&buffer, bytes);
  return new TF_Buffer(buffer);
}

extern "C" {

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return static_cast<TF_Code>(status->code); }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  *status = {static_cast<Code>(code), code != TF_OK && message != nullptr ? message : ""};
}

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }
TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  return OrZero([&] { return NewBuffer(BytesOf(data, length)); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

}  // extern "C"
}  // namespace opdock::tf
