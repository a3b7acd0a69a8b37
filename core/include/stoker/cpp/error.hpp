// Exceptions on the plugin's side, status plus text at the boundary.
#pragma once

#include <stoker/plugin.h>

#include <new>
#include <stdexcept>
#include <string>
#include <utility>

namespace stoker {

// std::bad_alloc counts as STOKER_RETRY, and any other exception as STOKER_FAILED.
class Error : public std::runtime_error {
 public:
  Error(stoker_status status, const std::string& text, std::string option = {})
      : std::runtime_error(text), status_(status), option_(std::move(option)) {}

  stoker_status status() const { return status_; }
  const std::string& option() const { return option_; }

 private:
  stoker_status status_;
  std::string option_;
};

// The user must fix the config or the data. Naming the option adds its file and line.
struct BadInput : Error {
  explicit BadInput(const std::string& text, std::string option = {})
      : Error(STOKER_BAD_INPUT, text, std::move(option)) {}
};

// The same work may succeed in a fresh process.
struct Retry : Error {
  explicit Retry(const std::string& text) : Error(STOKER_RETRY, text) {}
};

// A tracker's server will never take these events.
struct Refused : Error {
  explicit Refused(const std::string& text) : Error(STOKER_REFUSED, text) {}
};

namespace detail {

template <class Body>
stoker_status catching(stoker_error* error, Body&& body) noexcept {
  try {
    std::forward<Body>(body)();
    return STOKER_OK;
  } catch (const Error& thrown) {
    error->set(error, thrown.what(), thrown.option().empty() ? nullptr : thrown.option().c_str());
    return thrown.status();
  } catch (const std::bad_alloc&) {
    error->set(error, "it ran out of memory; free some, or raise the process's limit", nullptr);
    return STOKER_RETRY;
  } catch (const std::exception& thrown) {
    error->set(error, thrown.what(), nullptr);
  } catch (...) {
    error->set(error, "it threw something that is not a std::exception", nullptr);
  }
  return STOKER_FAILED;
}

// Calls a host function, which takes its stoker_error last, and throws what it reports.
template <class Function, class... Arguments>
void throwing(Function function, Arguments... arguments) {
  struct Sink : stoker_error {
    std::string text;
    std::string option;
  } sink{};
  sink.size = sizeof(stoker_error);
  sink.set = [](stoker_error* self, const char* text, const char* option) noexcept {
    static_cast<Sink*>(self)->text = text;
    static_cast<Sink*>(self)->option = option != nullptr ? option : "";
  };
  const stoker_status status = function(arguments..., &sink);
  if (status != STOKER_OK) {
    throw Error(status, sink.text, sink.option);
  }
}

}  // namespace detail
}  // namespace stoker
