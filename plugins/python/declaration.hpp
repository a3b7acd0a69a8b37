// The Python plugin libraries share this code. They only declare; the package does the work.
#pragma once

#include <stoker/internal/interpreter.h>

#include <stoker/plugin.hpp>
#include <string_view>
#include <vector>

namespace python {

// Returns the options of a plugin that runs the user's code, followed by `more`.
inline stoker::OptionList with_target(const stoker::OptionList& more, bool may_prepare = true,
                                      bool may_change_args = false) {
  stoker::OptionList options{
      stoker::Option::code("target",
                           R"(The class or function to use, written as "file.py:Name" or )"
                           R"("package.module:name".)")
          .required(),
      stoker::Option::code("args",
                           "The arguments for `target`, as a table of keyword arguments or a "
                           "list. An argument that is itself a { target, args } is built first."),
      stoker::Option::code("prepare",
                           "A function, or { target, args }, for one-time work such as a "
                           "download, which runs before anything is built. The default is the "
                           "target's static method `prepare` or `prepare_data`. With false, "
                           "nothing runs.")};
  if (may_change_args) {
    options[1].resumable();
  }
  if (!may_prepare) {
    options.pop_back();
  }
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

class Declaration {
 public:
  Declaration(const char* name, const char* help, stoker::OptionList options)
      : options_(std::move(options)) {
    for (stoker::Option& option : options_) {
      pointers_.push_back(option.raw());
    }
    plugin_.size = sizeof(stoker_plugin);
    plugin_.abi_version = STOKER_ABI_VERSION;
    plugin_.name = name;
    plugin_.version = "1";
    plugin_.help = help;
    plugin_.option_count = pointers_.size();
    plugin_.options = pointers_.data();
    plugin_.extension = [](const char* wanted) -> const void* {
      static constexpr bool yes = true;
      return std::string_view(wanted) == STOKER_INTERPRETED_EXTENSION ? &yes : nullptr;
    };
  }

  const stoker_plugin* raw() const { return &plugin_; }

 private:
  stoker::OptionList options_;
  std::vector<const stoker_option*> pointers_;
  stoker_plugin plugin_{};
};

}  // namespace python
