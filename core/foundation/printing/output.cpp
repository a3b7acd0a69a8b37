#include "foundation/printing/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "foundation/base/text.hpp"
#include "foundation/os/fd.hpp"

namespace stoker {

void print(std::string_view text) {
  if (os::write_fully(STDOUT_FILENO, text)) {
    return;
  }
  if (errno == EPIPE) {
    throw ReaderGone{};
  }
  throw os::system_failure("write to stdout", errno);
}

void inform(const std::string& text) {
  os::write_fully(STDERR_FILENO, "stoker: " + on_one_line(text) + "\n");
}

void warn(const std::string& text) { inform("warning: " + text); }

void warn_of_damaged_lines(std::uint64_t lines, const os::Path& journal) {
  if (lines > 0) {
    warn("skipped " + counted(lines, "damaged line") + " in " + journal.string());
  }
}

void wait_for_more_to_print(double seconds) {
  pollfd output{STDOUT_FILENO, 0, 0};
  if (::poll(&output, 1, static_cast<int>(seconds * 1000)) > 0) {
    throw ReaderGone{};
  }
}

std::string shell_word(const std::string& text) {
  std::string word = text.starts_with('-') ? "./" + text : text;
  if (is_plain_name(join(split(join(split(word, '/'), "_"), '.'), "_"))) {
    return word;
  }
  return "'" + join(split(word, '\''), R"('\'')") + "'";
}

}  // namespace stoker
