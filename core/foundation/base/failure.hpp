#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace stoker {

// An operating error. Its text is for the user: it names the cause and, if there is one, the cure.
class Failure : public std::runtime_error {
 public:
  enum class Kind {
    input,      // the user must fix the config, the data or the command
    permanent,  // trying again won't help
    transient,  // a fresh process may succeed
  };

  Failure(Kind kind, const std::string& text) : std::runtime_error(text), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

inline Failure bad_input(const std::string& text) { return {Failure::Kind::input, text}; }
inline Failure failed(const std::string& text) { return {Failure::Kind::permanent, text}; }

// Converts any exception to a Failure. Other types count as permanent, except std::bad_alloc.
Failure as_failure(const std::exception& thrown);

// Aborts, in release builds too: carrying on could store wrong numbers.
[[noreturn]] void broken_invariant(const char* what);

inline void invariant(bool holds, const char* what) {
  if (!holds) {
    broken_invariant(what);
  }
}

}  // namespace stoker
