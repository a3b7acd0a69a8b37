// The host's side of stoker_error, in both directions.
#pragma once

#include <stoker/plugin.h>

#include <string>

#include "foundation/base/failure.hpp"

namespace stoker::plugin {

// What a plugin reported, with the part of the config that it concerns.
class PluginFailure : public Failure {
 public:
  PluginFailure(Kind kind, const std::string& text, std::string table, std::string option,
                bool is_refusal = false)
      : Failure(kind, text),
        table_(std::move(table)),
        option_(std::move(option)),
        is_refusal_(is_refusal) {}

  bool is_refusal() const { return is_refusal_; }

  const std::string& table() const { return table_; }
  const std::string& option() const { return option_; }

 private:
  std::string table_;
  std::string option_;
  bool is_refusal_;
};

// Receives a plugin's error during a call into the plugin.
struct ErrorSink : stoker_error {
  ErrorSink();

  std::string text;
  std::string option;
};

Failure::Kind kind_of(stoker_status status);
stoker_status status_of(Failure::Kind kind);

// Runs a host function for a plugin, and turns an exception into a status and an error text.
template <class Body>
stoker_status answering(stoker_error* error, Body body) noexcept {
  try {
    body();
    return STOKER_OK;
  } catch (const std::exception& thrown) {
    const Failure failure = as_failure(thrown);
    error->set(error, failure.what(), nullptr);
    return status_of(failure.kind());
  }
}

}  // namespace stoker::plugin
