#include "declaration.hpp"

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  static const python::Declaration mirror(
      "run_mirror",
      "Copies the run to other storage. Setting the top-level key `mirror` adds this tracker.",
      {stoker::Option::text("url",
                            "The URL to copy the run to. Stoker takes the URL from the top-level "
                            "key `mirror`.")
           .required()});
  return kind == STOKER_KIND_TRACKER ? mirror.raw() : nullptr;
}
