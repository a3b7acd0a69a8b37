/* The rank's device: stoker_host.extension(host, STOKER_DEVICE_EXTENSION). It is offered to models
 * and hooks, and is NULL on the CPU. All calls come from the thread that calls the plugin, on which
 * a GPU's primary context is current, so the CUDA runtime and cuBLAS may be used beside them. */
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
  /* The stream for all of a plugin's work, as a cudaStream_t. A batch's device memory is reused
   * once the work that was queued on it during the batch's calls is done. */
  void* stream;

  /* These three wait for the stream, and are not for every step. Memory starts as zeros, and lasts
   * until the process ends. */
  stoker_status (*allocate)(const struct stoker_device* self, size_t bytes, void** data,
                            stoker_error* error);
  stoker_status (*upload)(const struct stoker_device* self, void* to, const void* from,
                          size_t bytes, stoker_error* error);
  stoker_status (*download)(const struct stoker_device* self, void* to, const void* from,
                            size_t bytes, stoker_error* error);

  /* These two only queue their work. */

  /* Turns a contiguous tensor of integers, float32 or float64 into float32. */
  stoker_status (*normalise)(const struct stoker_device* self, const DLTensor* values,
                             const stoker_normalisation* how, float* out, stoker_error* error);
  /* Calls `work` on another thread, in the stream's order. It must not use the device's functions.
   * On the simulated device, kDLExtDev, this stands for a kernel, and may touch device memory. */
  stoker_status (*enqueue)(const struct stoker_device* self, void (*work)(void* context),
                           void* context, stoker_error* error);
} stoker_device;

#ifdef __cplusplus
}
#endif
#endif
