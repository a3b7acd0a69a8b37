#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const python::Declaration mirror(
      "run_mirror", "Copies the run to other storage. The top-level key `mirror` adds it.",
      {stoker::Option::text("url", "It is set to the value of `mirror`.").required()});
  return kind == STOKER_KIND_TRACKER ? mirror.raw() : nullptr;
}
