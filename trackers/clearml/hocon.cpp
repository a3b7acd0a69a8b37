#include "hocon.hpp"

#include <vector>

#include "common/text.hpp"

namespace clearml {
namespace {

class HoconReader {
 public:
  explicit HoconReader(std::string_view text) : rest_(text) {}

  std::map<std::string, std::string> read() {
    std::vector<std::string> prefixes{""};
    while (skip_gaps(" \t\r\n,"), !rest_.empty()) {
      if (take("}")) {
        prefixes.resize(std::max<std::size_t>(prefixes.size() - 1, 1));
        continue;
      }
      const std::string name = read_text(":={}\n");
      skip_gaps(" \t\r\n");
      const bool is_assigned = take(":") || take("=");
      skip_gaps(" \t\r");
      if (opens_table()) {
        prefixes.push_back(name.empty() ? prefixes.back() : prefixes.back() + name + ".");
      } else if (rest_.starts_with('[')) {
        skip_list();
      } else if (is_assigned) {
        const bool is_optional = rest_.starts_with("${?");
        if (std::string value = read_text(",}\n"); !value.empty() || !is_optional) {
          values_[prefixes.back() + name] = std::move(value);
        }
      }
    }
    return values_;
  }

 private:
  bool take(std::string_view wanted) {
    const bool found = rest_.starts_with(wanted);
    rest_.remove_prefix(found ? wanted.size() : 0);
    return found;
  }

  // Consumes the mark too, but doesn't return it.
  std::string_view take_until(std::string_view mark) {
    const std::string_view before = rest_.substr(0, rest_.find(mark));
    rest_.remove_prefix(std::min(before.size() + mark.size(), rest_.size()));
    return before;
  }

  void skip_gaps(std::string_view blanks) {
    while (!rest_.empty()) {
      if (rest_.starts_with('#') || rest_.starts_with("//")) {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (blanks.find(rest_.front()) != std::string_view::npos) {
        rest_.remove_prefix(1);
      } else {
        return;
      }
    }
  }

  // A table's opening brace may be on the next line, but a plain value may not.
  bool opens_table() {
    const std::string_view before = rest_;
    skip_gaps(" \t\r\n");
    if (take("{")) {
      return true;
    }
    rest_ = before;
    return false;
  }

  void skip_list() {
    for (int depth = 0; !rest_.empty();) {
      depth += take("[") ? 1 : 0;
      skip_gaps(" \t\r\n,");
      read_text("[],\n");
      if (take("]") && --depth == 0) {
        return;
      }
    }
  }

  std::string read_quoted() {
    std::string text;
    while (!rest_.empty() && !rest_.starts_with('\n') && !take("\"")) {
      take("\\");
      text += rest_.substr(0, 1);
      rest_.remove_prefix(std::min<std::size_t>(rest_.size(), 1));
    }
    return text;
  }

  // Reads quoted and bare pieces, and joins them. In a bare URL, "//" starts no comment.
  std::string read_text(std::string_view enders) {
    std::string text;
    while (!rest_.empty() && enders.find(rest_.front()) == std::string_view::npos &&
           !rest_.starts_with('#') && !(rest_.starts_with("//") && !text.ends_with(':'))) {
      if (take(R"(""")")) {
        text += take_until(R"(""")");
      } else if (take("\"")) {
        text += read_quoted();
      } else if (take("${")) {
        take("?");
        const std::string name(take_until("}"));
        text += values_.contains(name) ? values_[name] : trackers::variable(name);
      } else {
        text += rest_.front();
        rest_.remove_prefix(1);
      }
    }
    return trackers::trimmed(text);
  }

  std::string_view rest_;
  std::map<std::string, std::string> values_;
};

}  // namespace

std::map<std::string, std::string> read_hocon(std::string_view text) {
  return HoconReader(text).read();
}

}  // namespace clearml
