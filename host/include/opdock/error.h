// How the C++ API reports failure. A call that throws has changed nothing, unless it says so.
#pragma once

#include <opdock/plugin.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace opdock {

// The numbers are TensorFlow's.
enum class Code : od_code {
  kOk = OD_OK,
  kCancelled = OD_CANCELLED,
  kUnknown = OD_UNKNOWN,
  kInvalidArgument = OD_INVALID_ARGUMENT,
  kDeadlineExceeded = OD_DEADLINE_EXCEEDED,
  kNotFound = OD_NOT_FOUND,
  kAlreadyExists = OD_ALREADY_EXISTS,
  kPermissionDenied = OD_PERMISSION_DENIED,
  kResourceExhausted = OD_RESOURCE_EXHAUSTED,
  kFailedPrecondition = OD_FAILED_PRECONDITION,
  kAborted = OD_ABORTED,
  kOutOfRange = OD_OUT_OF_RANGE,
  kUnimplemented = OD_UNIMPLEMENTED,
  kInternal = OD_INTERNAL,
  kUnavailable = OD_UNAVAILABLE,
  kDataLoss = OD_DATA_LOSS,
  kUnauthenticated = OD_UNAUTHENTICATED,
};

// Such as "INVALID_ARGUMENT".
std::string_view NameOf(Code code);

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace opdock
