// Gives access to the Python interpreter, in a process where it has loaded the host.
#pragma once

#include <stoker/internal/interpreter.h>
#include <stoker/plugin.h>

namespace stoker::plugin {

void set_interpreter(const stoker_interpreter& given);
// Returns null in a native process.
const stoker_interpreter* interpreter();

bool is_interpreted(const stoker_plugin& plugin);
// Returns the declared plugin, completed with the interpreter's functions.
stoker_plugin with_functions(stoker_plugin declared, stoker_kind kind);

}  // namespace stoker::plugin
