// TF_Status and TF_Buffer.

#include <cstdlib>
#include <cstring>

#include "handles.h"

void opdock::tf::StoreCurrentError(TF_Status& status) {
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

extern "C" {

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
int TF_GetCode(const TF_Status* status) { return static_cast<int>(status->code); }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  void* copy = std::malloc(length + 1);
  if (copy == nullptr) return nullptr;
  if (length > 0) std::memcpy(copy, data, length);
  return new TF_Buffer{copy, length, [](void* owned, size_t /*length*/) { std::free(owned); }};
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

}  // extern "C"
