/* Tensors are DLPack's. If a plugin has its own DLPack header, of any version, that is used. */
#ifndef STOKER_ABI_TENSOR_H
#define STOKER_ABI_TENSOR_H

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include <stoker/carried/dlpack.h>
#endif

#endif
