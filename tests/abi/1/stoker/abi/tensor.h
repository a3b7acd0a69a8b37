/* Tensors are DLPack's. A plugin that has its own copy of that header, of any version, gets it. */
#ifndef STOKER_ABI_TENSOR_H
#define STOKER_ABI_TENSOR_H

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include <stoker/carried/dlpack.h>
#endif

#endif
