// What opdock's libtensorflow.so.2 offers beyond TensorFlow's. A program that must run on both can
// look these up with dlsym.
#ifndef OPDOCK_C_EXTENSIONS_H_
#define OPDOCK_C_EXTENSIONS_H_

#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum opdock_log_level {
  OPDOCK_LOG_DETAIL = 0,
  OPDOCK_LOG_NOTICE = 1,
  OPDOCK_LOG_WARNING = 2,
  OPDOCK_LOG_ERROR = 3
} opdock_log_level;

// Gets one line, without a newline. Calls never overlap, and a sink must not call this library.
typedef void (*opdock_log_sink)(void* data, opdock_log_level level, const char* line);

// Replaces standard error, the last sink and all log listeners. Null goes back to standard error.
void opdock_set_log_sink(opdock_log_sink sink, void* data);

// As JSON: the config in effect, plugin builds, fallbacks, swaps and memory. A NUL follows the
// text. The caller owns the buffer.
TF_Buffer* opdock_status_json(TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
