/* Collectives among the ranks: stoker_host.extension(host, STOKER_COLLECTIVE_EXTENSION). It is
 * offered to models and hooks, on one rank too, for the thread that calls them.
 *
 * All ranks must issue the same collectives, in the same order and in the same call from the host;
 * otherwise the run fails, and names the first that differs. Each only starts its work, and gives a
 * ticket. Until the ticket has been waited for, its tensors' memory must be left alone. With 64
 * unfinished in host memory, issuing waits for the oldest.
 *
 * Tensors are contiguous. Those in host memory go through Gloo. Those on the rank's device go
 * through NCCL, on a stream of their own, after what has been queued on the device's stream. */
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

  /* In place, with the same bits on every rank. It takes float32, float64, int32, int64, uint8. */
  stoker_status (*all_reduce)(const struct stoker_collective* self, const DLTensor* tensor,
                              stoker_reduction reduction, stoker_ticket* ticket,
                              stoker_error* error);
  /* In place. */
  stoker_status (*broadcast)(const struct stoker_collective* self, const DLTensor* tensor,
                             uint32_t root, stoker_ticket* ticket, stoker_error* error);
  /* `all` has room for every rank's `own`, in the ranks' order, and doesn't overlap with it. */
  stoker_status (*all_gather)(const struct stoker_collective* self, const DLTensor* own,
                              const DLTensor* all, stoker_ticket* ticket, stoker_error* error);
  /* Among the ranks' calling threads; it says nothing of their devices. */
  stoker_status (*barrier)(const struct stoker_collective* self, stoker_ticket* ticket,
                           stoker_error* error);

  /* For host memory, returns when the result is there. For a device, returns at once, and makes the
   * device's stream wait. Pass a failure on as it is: the host knows whose fault it was. */
  stoker_status (*wait)(const struct stoker_collective* self, stoker_ticket ticket,
                        stoker_error* error);

  /* The rest is for a model that brings its own process group. */

  /* At which other ranks reach this one: numeric, and the interface that has it. */
  const char* address;
  const char* interface_name;
  /* How many collectives it has issued there, so that a hang is blamed on the rank that is behind.
   * Any thread, a few times a second. */
  void (*count_own)(const struct stoker_collective* self, uint64_t issued);
  /* After one of them has failed: waits for the host to find whose fault it was, and gives the
   * failure to pass on. */
  stoker_status (*lose_contact)(const struct stoker_collective* self, const char* why,
                                stoker_error* error);
} stoker_collective;

#ifdef __cplusplus
}
#endif
#endif
