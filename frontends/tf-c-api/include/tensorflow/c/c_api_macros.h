// What the other headers share. Their include guards are TensorFlow's, because programs test them.
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#define TF_Bool unsigned char

// In C++, lets an enum hold numbers beyond its enumerators, as it may in C.
#ifdef __cplusplus
#define TF_OPEN_ENUM(name) enum name : unsigned
#else
#define TF_OPEN_ENUM(name) enum name
#endif

#endif
