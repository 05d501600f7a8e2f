// TF_Status and TF_Buffer.

#include "status.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace opdock::tf {

namespace {

TF_Code CodeOfErrno(int number) {
  const auto is_among = [&](std::initializer_list<int> numbers) {
    return std::ranges::count(numbers, number) > 0;
  };
  if (number == 0) return TF_OK;
  if (number == ECANCELED) return TF_CANCELLED;
  if (is_among({EINVAL, ENAMETOOLONG, E2BIG, EDOM, EFAULT, EILSEQ, ENOTSOCK, ENOTTY, ESPIPE}))
    return TF_INVALID_ARGUMENT;
  if (is_among({ETIMEDOUT, ETIME})) return TF_DEADLINE_EXCEEDED;
  if (is_among({ENODEV, ENOENT, ENXIO, ESRCH})) return TF_NOT_FOUND;
  if (is_among({EEXIST, EADDRNOTAVAIL, EALREADY})) return TF_ALREADY_EXISTS;
  if (is_among({EPERM, EACCES, EROFS})) return TF_PERMISSION_DENIED;
  if (is_among({ENOTEMPTY, EISDIR, ENOTDIR, EADDRINUSE, EBADF, EBUSY, ENOTCONN, EPIPE, ETXTBSY}))
    return TF_FAILED_PRECONDITION;
  if (is_among({ENOSPC, EDQUOT, EMFILE, EMLINK, ENFILE, ENOBUFS, ENOMEM}))
    return TF_RESOURCE_EXHAUSTED;
  if (is_among({EFBIG, EOVERFLOW, ERANGE})) return TF_OUT_OF_RANGE;
  if (is_among({ENOSYS, ENOTSUP, EAFNOSUPPORT, EXDEV})) return TF_UNIMPLEMENTED;
  if (is_among({EAGAIN, ECONNREFUSED, ECONNABORTED, ECONNRESET, EINTR, EHOSTUNREACH, ENETDOWN,
                ENETUNREACH, ENOLCK}))
    return TF_UNAVAILABLE;
  return is_among({EDEADLK, ESTALE}) ? TF_ABORTED : TF_UNKNOWN;
}

}  // namespace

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

void TF_SetStatusFromIOError(TF_Status* status, int number, const char* context) {
  const std::string message =
      fmt::format("{}; {}", context, std::generic_category().message(number));
  TF_SetStatus(status, CodeOfErrno(number), message.c_str());
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status->code == Code::kOk) return;
  std::erase_if(status->payloads, [&](const auto& payload) { return payload.first == key; });
  status->payloads.emplace_back(key, value);
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visit, void* argument) {
  for (const auto& [key, value] : status->payloads) visit(key.c_str(), value.c_str(), argument);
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
