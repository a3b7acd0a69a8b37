/* Models and hooks get the rank's device from stoker_host.extension(host, STOKER_DEVICE_EXTENSION),
 * which is NULL on the CPU. Make all calls on the thread that calls the plugin. A GPU's primary
 * context is current on that thread, so you may also use the CUDA runtime and cuBLAS. */
#ifndef STOKER_ABI_DEVICE_H
#define STOKER_ABI_DEVICE_H

#include <stoker/abi/error.h>
#include <stoker/abi/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_DEVICE_EXTENSION "stoker.device/1"

enum { STOKER_MAX_CHANNELS = 16 };

/* A number in channel c becomes number * scale[c] + shift[c]. */
typedef struct stoker_normalisation {
  size_t size;
  size_t channels; /* 1, or the extent of the tensor's axis `channel_axis` */
  int32_t channel_axis;
  const float* scale; /* both in host memory */
  const float* shift;
} stoker_normalisation;

typedef struct stoker_device {
  size_t size;
  /* Queue all of a plugin's work on this cudaStream_t. A batch's device memory is reused once the
   * work that was queued on this stream during the batch's calls is done. */
  void* stream;

  /* `allocate`, `upload` and `download` wait for the stream, so don't call them on every step.
   * Allocated memory starts as zeros, and lasts until the process ends. */
  stoker_status (*allocate)(const struct stoker_device* self, size_t bytes, void** data,
                            stoker_error* error);
  stoker_status (*upload)(const struct stoker_device* self, void* to, const void* from,
                          size_t bytes, stoker_error* error);
  stoker_status (*download)(const struct stoker_device* self, void* to, const void* from,
                            size_t bytes, stoker_error* error);

  /* `normalise` and `enqueue` only queue their work. */

  /* Turns a contiguous tensor of integers, float32 or float64 into float32. */
  stoker_status (*normalise)(const struct stoker_device* self, const DLTensor* values,
                             const stoker_normalisation* how, float* out, stoker_error* error);
  /* Calls `work` on another thread, in the stream's order. `work` must not use this table. On the
   * simulated device, kDLExtDev, `work` acts as a kernel, and may touch device memory. */
  stoker_status (*enqueue)(const struct stoker_device* self, void (*work)(void* context),
                           void* context, stoker_error* error);
} stoker_device;

#ifdef __cplusplus
}
#endif
#endif
