/* Marks a function that nvcc is to compile for the GPU as well. */
#ifndef STOKER_ABI_ANYWHERE_H
#define STOKER_ABI_ANYWHERE_H

#ifdef __CUDACC__
#define STOKER_ANYWHERE __host__ __device__
#else
#define STOKER_ANYWHERE
#endif

#endif
