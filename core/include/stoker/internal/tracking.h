/* This is between the host and its own trackers. It is not ABI: any release may change it. */
#ifndef STOKER_INTERNAL_TRACKING_H
#define STOKER_INTERNAL_TRACKING_H

#include <stoker/abi/host.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The host offers this, so that a native tracker can use one of the user's Python packages. */
#define STOKER_PYTHON_HELPER_EXTENSION "stoker.python_helper/1"

typedef struct stoker_python_helper {
  size_t size;
  /* Sends one line to tracker_helper.py, and gives the line that it answers, which is valid until
   * the thread's next call. Each thread has its own helper process. `upload` names a file whose
   * size adds to the time that the call may take, or is "". */
  stoker_status (*call)(const stoker_host* host, const char* request, const char* upload,
                        const char** answer, stoker_error* error);
} stoker_python_helper;

/* A tracker offers this if its server has agents that run clones. */
#define STOKER_CLONE_SOURCE_EXTENSION "stoker.clone_source/1"

typedef struct stoker_clone_source {
  size_t size;
  /* Gives the clone that this process is to run, as the JSON that launch/run/clone.hpp describes.
   * The text is valid until the next call. */
  stoker_status (*fetch)(void* instance, const char** json, stoker_error* error);
} stoker_clone_source;

#ifdef __cplusplus
}
#endif
#endif
