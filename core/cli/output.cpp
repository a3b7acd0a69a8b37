#include "cli/output.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "os/fd.hpp"

namespace stoker::cli {

void print(std::string_view text) {
  if (os::write_fully(STDOUT_FILENO, text)) {
    return;
  }
  if (errno == EPIPE) {
    throw ReaderGone{};
  }
  throw os::system_failure("write to stdout", errno);
}

std::string shell_word(const std::string& text) {
  std::string word = text.starts_with('-') ? "./" + text : text;
  if (is_plain_name(join(split(join(split(word, '/'), "_"), '.'), "_"))) {
    return word;
  }
  return "'" + join(split(word, '\''), R"('\'')") + "'";
}

}  // namespace stoker::cli
