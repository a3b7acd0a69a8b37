/* Built once for each defect. */
#include <signal.h>
#include <stoker/plugin.h>

#ifdef CRASH_ON_LOAD
__attribute__((constructor)) static void crash(void) { raise(SIGSEGV); }
#endif

#ifdef MISSING_SYMBOL
void defined_nowhere(void);
#endif

#ifdef PATCHES_FORK
__attribute__((visibility("default"))) int fork(void) { return -1; }
#endif

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const stoker_plugin plugin = {.size = sizeof(plugin), .abi_version = 99};
  (void)kind;
#ifdef MISSING_SYMBOL
  defined_nowhere();
#endif
  return &plugin;
}
