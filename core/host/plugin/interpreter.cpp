#include "host/plugin/interpreter.hpp"

#include <optional>

#include "host/plugin/errors.hpp"
#include "host/plugin/library.hpp"

namespace stoker::plugin {
namespace {

std::optional<stoker_interpreter> the_interpreter;

}  // namespace

void set_interpreter(const stoker_interpreter& given) { the_interpreter = at_our_size(&given); }

const stoker_interpreter* interpreter() { return the_interpreter ? &*the_interpreter : nullptr; }

bool is_interpreted(const stoker_plugin& plugin) {
  return plugin.extension != nullptr && plugin.extension(STOKER_INTERPRETED_EXTENSION) != nullptr;
}

stoker_plugin with_functions(stoker_plugin declared, stoker_kind kind) {
  invariant(interpreter() != nullptr, "a process that needs an interpreter is started in one");
  const stoker_plugin* found = nullptr;
  ErrorSink error;
  if (const stoker_status status = interpreter()->find(declared.name, kind, &found, &error);
      status != STOKER_OK) {
    throw Failure(kind_of(status), error.text);
  }
  const stoker_plugin functions = at_our_size(found);
  declared.create = functions.create;
  declared.destroy = functions.destroy;
  declared.api = functions.api;
  declared.extension = functions.extension;
  declared.lifecycle = functions.lifecycle;
  return declared;
}

}  // namespace stoker::plugin
