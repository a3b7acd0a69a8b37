// The interpreter that has loaded the host, if one has.
#pragma once

#include <stoker/internal/interpreter.h>
#include <stoker/plugin.h>

namespace stoker::plugin {

void set_interpreter(const stoker_interpreter& given);
// Null in a native process.
const stoker_interpreter* interpreter();

bool is_interpreted(const stoker_plugin& plugin);
// The declaration, with the interpreter's functions.
stoker_plugin with_functions(stoker_plugin declared, stoker_kind kind);

}  // namespace stoker::plugin
