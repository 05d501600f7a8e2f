// Dense, row-major arrays in host memory.
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>

#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Several threads may read or feed one at once.
typedef struct TF_Tensor TF_Tensor;

// Both give null for a bad dtype or shape, or for numbers that do not fit in `length` bytes.

// Strings, and numbers on a 64-byte boundary, stay at `data`, and `deallocator` runs once no tensor
// uses them. Otherwise, and on failure, it runs before the call returns. It may be null.
TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void* data, size_t length, void* argument),
                        void* argument);
// Numbers are uninitialized. Strings are empty, and the tensor owns the text that they are given.
TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int rank, size_t length);
void TF_DeleteTensor(TF_Tensor* tensor);

TF_DataType TF_TensorType(const TF_Tensor* tensor);
int TF_NumDims(const TF_Tensor* tensor);
int64_t TF_Dim(const TF_Tensor* tensor, int axis);  // -1 if there is no such axis
int64_t TF_TensorElementCount(const TF_Tensor* tensor);
size_t TF_TensorByteSize(const TF_Tensor* tensor);
// Writing here changes no variable and no constant.
void* TF_TensorData(const TF_Tensor* tensor);

size_t TF_TensorDefaultAlignment(void);
bool TF_TensorIsAligned(const TF_Tensor* tensor);
// The tensor itself, if it alone holds its numbers and the library allocated them. Otherwise null.
TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);
// Does nothing unless the new shape has as many elements.
void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank);

// Makes `to`, which may be `from`, share the bytes of `from` under another dtype and shape.
void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                          const int64_t* dims, int rank, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif
