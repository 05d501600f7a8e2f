// The elements of a TF_STRING tensor. Their layout is part of the ABI.
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include <stdlib.h>
#include <string.h>
#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3,
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

// 24 bytes, all zero for the empty string. Each form starts with 4 * size + its type.
typedef struct TF_TString {
  union {
    struct {
      uint8_t size;
      char str[23];
    } smll;
    struct {
      size_t size;
      size_t cap;  // without the NUL
      char* ptr;   // from malloc
    } large;
    struct {
      uint32_t size;
      uint32_t offset;  // from this struct to the text
      uint32_t count;
    } offset;
    struct {
      size_t size;
      const char* ptr;  // borrowed
    } view;
  } u;
} TF_TString;

enum { TF_TString_SmallCapacity = 22 };

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.smll.size & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return (size_t)string->u.smll.size / 4;
    case TF_TSTR_LARGE: return string->u.large.size / 4;
    case TF_TSTR_OFFSET: return string->u.offset.size / 4;
    default: return string->u.view.size / 4;
  }
}

static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return TF_TString_SmallCapacity;
    case TF_TSTR_LARGE: return string->u.large.cap;
    default: return 0;
  }
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  switch (TF_TString_GetType(string)) {
    case TF_TSTR_SMALL: return string->u.smll.str;
    case TF_TSTR_LARGE: return string->u.large.ptr;
    case TF_TSTR_OFFSET: return (const char*)string + string->u.offset.offset;
    default: return string->u.view.ptr;
  }
}

static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof *string); }

// Leaves it empty.
static inline void TF_TString_Dealloc(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) free(string->u.large.ptr);
  TF_TString_Init(string);
}

// `text` must outlive the string.
static inline void TF_TString_AssignView(TF_TString* string, const char* text, size_t size) {
  TF_TString_Dealloc(string);
  string->u.view.size = size * 4 + TF_TSTR_VIEW;
  string->u.view.ptr = text;
}

// Copies the text and adds a NUL. Out of memory, it leaves the string empty.
static inline void TF_TString_Copy(TF_TString* string, const char* text, size_t size) {
  TF_TString copy;
  char* target = copy.u.smll.str;
  TF_TString_Init(&copy);
  if (size <= TF_TString_SmallCapacity) {
    copy.u.smll.size = (uint8_t)(size * 4);
  } else {
    const size_t capacity = size | 15U;
    target = (char*)malloc(capacity + 1);
    if (target) {
      copy.u.large.size = size * 4 + TF_TSTR_LARGE;
      copy.u.large.cap = capacity;
      copy.u.large.ptr = target;
    }
  }
  if (target && size > 0) {
    memcpy(target, text, size);
    target[size] = '\0';
  }
  TF_TString_Dealloc(string);
  *string = copy;
}

// The same, for languages that cannot call inline functions.
void TF_StringInit(TF_TString* string);
void TF_StringDealloc(TF_TString* string);
void TF_StringCopy(TF_TString* string, const char* text, size_t size);
void TF_StringAssignView(TF_TString* string, const char* text, size_t size);
TF_TString_Type TF_StringGetType(const TF_TString* string);
size_t TF_StringGetSize(const TF_TString* string);
size_t TF_StringGetCapacity(const TF_TString* string);
const char* TF_StringGetDataPointer(const TF_TString* string);

#ifdef __cplusplus
}
#endif

#endif
