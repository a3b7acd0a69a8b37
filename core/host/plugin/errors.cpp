#include "host/plugin/errors.hpp"

namespace stoker::plugin {

ErrorSink::ErrorSink() : stoker_error{sizeof(stoker_error), nullptr} {
  set = [](stoker_error* self, const char* new_text, const char* new_option) noexcept {
    auto* sink = static_cast<ErrorSink*>(self);
    sink->text = new_text != nullptr ? new_text : "";
    sink->option = new_option != nullptr ? new_option : "";
  };
}

Failure::Kind kind_of(stoker_status status) {
  if (status == STOKER_BAD_INPUT) {
    return Failure::Kind::input;
  }
  return status == STOKER_RETRY ? Failure::Kind::transient : Failure::Kind::permanent;
}

stoker_status status_of(Failure::Kind kind) {
  if (kind == Failure::Kind::input) {
    return STOKER_BAD_INPUT;
  }
  return kind == Failure::Kind::transient ? STOKER_RETRY : STOKER_FAILED;
}

}  // namespace stoker::plugin
