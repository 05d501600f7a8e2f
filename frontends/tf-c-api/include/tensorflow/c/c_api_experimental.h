// What TensorFlow declares apart from its stable API.
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// The same as TF_LoadLibrary: any opdock plugin may bring devices.
TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);
void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);

#ifdef __cplusplus
}
#endif

#endif
