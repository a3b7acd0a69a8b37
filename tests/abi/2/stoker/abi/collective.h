/* Models and hooks get collectives from stoker_host.extension(host, STOKER_COLLECTIVE_EXTENSION),
 * on a single rank too. Use them on the thread that calls the plugin.
 *
 * All ranks must issue the same collectives, in the same order and in the same call from the host.
 * Otherwise the run fails, and names the first collective that differs. A collective only starts
 * its work, and gives a ticket. Leave its tensors' memory alone until you have waited for the
 * ticket. If 64 collectives in host memory are unfinished, issuing another waits for the oldest.
 *
 * Tensors must be contiguous. Host tensors go through Gloo. Tensors on the rank's device go through
 * NCCL, on a separate stream, after the work that has been queued on the device's stream. */
#ifndef STOKER_ABI_COLLECTIVE_H
#define STOKER_ABI_COLLECTIVE_H

#include <stoker/abi/error.h>
#include <stoker/abi/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STOKER_COLLECTIVE_EXTENSION "stoker.collective/1"

typedef int32_t stoker_reduction;
enum { STOKER_SUM = 1, STOKER_MIN = 2, STOKER_MAX = 3 };

typedef uint64_t stoker_ticket;

typedef struct stoker_collective {
  size_t size;

  /* Reduces float32, float64, int32, int64 or uint8 in place, and sums float16 and bfloat16.
   * Every rank gets the same bits. */
  stoker_status (*all_reduce)(const struct stoker_collective* self, const DLTensor* tensor,
                              stoker_reduction reduction, stoker_ticket* ticket,
                              stoker_error* error);
  /* Copies the root rank's tensor into every other rank's, in place. */
  stoker_status (*broadcast)(const struct stoker_collective* self, const DLTensor* tensor,
                             uint32_t root, stoker_ticket* ticket, stoker_error* error);
  /* `all` has room for every rank's `own`, in the ranks' order, and doesn't overlap with it. */
  stoker_status (*all_gather)(const struct stoker_collective* self, const DLTensor* own,
                              const DLTensor* all, stoker_ticket* ticket, stoker_error* error);
  /* Synchronizes the ranks' calling threads, but not their devices. */
  stoker_status (*barrier)(const struct stoker_collective* self, stoker_ticket* ticket,
                           stoker_error* error);

  /* For host memory, returns when the result is ready. For a device, returns at once, and makes the
   * device's stream wait. Pass a failure on unchanged: the host knows whose fault it was. */
  stoker_status (*wait)(const struct stoker_collective* self, stoker_ticket ticket,
                        stoker_error* error);

  /* The rest is for a model that brings its own process group. */

  /* Other ranks reach this rank at this numeric address, which this network interface has. */
  const char* address;
  const char* interface_name;
  /* Reports how many collectives the model has issued in its own groups, so that a hang is blamed
   * on the rank that is behind. Call it from any thread, a few times a second. Reports show the low
   * 32 bits, so the high ones can hold a count that must weigh more. */
  void (*count_own)(const struct stoker_collective* self, uint64_t issued);
  /* Call this after a collective in that group has failed. It waits for the host to find whose
   * fault it was, and gives the failure to pass on. */
  stoker_status (*lose_contact)(const struct stoker_collective* self, const char* why,
                                stoker_error* error);
} stoker_collective;

#ifdef __cplusplus
}
#endif
#endif
