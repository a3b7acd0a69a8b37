/* Stoker's plugin ABI. C++ authors include <stoker/plugin.hpp> instead.
 *
 * A plugin is a shared library named NAME.so that exports stoker_plugin_entry. These rules hold
 * for every header under abi/, unless a comment there says otherwise:
 *
 * - A struct begins with its own size and only ever grows at its end. Whoever fills one sets `size`
 *   to sizeof; whoever reads one checks `size` before touching a member that was added later.
 *   Such a member never lies in the earlier struct's padding. Lists of structs are arrays of
 *   pointers.
 * - Optional abilities are tables found by "name/revision", through stoker_plugin.extension and
 *   stoker_host.extension. An unknown name gives NULL.
 * - Pointers that the host passes are borrowed until the call returns. Whoever allocates frees.
 * - Text is UTF-8 and ends with a NUL.
 * - Calls on one instance never overlap, and come from the thread that created it. Two of
 *   the calls in abi/lifecycle.h are the exception.
 * - No exception or longjmp crosses the boundary, and a library is never unloaded.
 */
#ifndef STOKER_PLUGIN_H
#define STOKER_PLUGIN_H

#include <stoker/abi/batch.h>
#include <stoker/abi/batcher.h>
#include <stoker/abi/collective.h>
#include <stoker/abi/dataset.h>
#include <stoker/abi/device.h>
#include <stoker/abi/entry.h>
#include <stoker/abi/error.h>
#include <stoker/abi/hook.h>
#include <stoker/abi/host.h>
#include <stoker/abi/http.h>
#include <stoker/abi/lifecycle.h>
#include <stoker/abi/model.h>
#include <stoker/abi/options.h>
#include <stoker/abi/preparer.h>
#include <stoker/abi/random.h>
#include <stoker/abi/run.h>
#include <stoker/abi/state.h>
#include <stoker/abi/tracker.h>
#include <stoker/abi/transform.h>

#endif
