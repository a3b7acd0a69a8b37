#include "common/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "common/bytes.hpp"

namespace datasets {
namespace {

struct JsonWalker {
  std::string_view text;
  const JsonVisitor* visitor;
  std::size_t first_line;
  std::vector<std::string> path{};

  bool value(std::string_view written) const {
    visitor->on_value(path, written);
    return true;
  }
  bool null() const { return value(""); }
  bool boolean(bool truth) const { return value(truth ? "true" : "false"); }
  bool number_integer(std::int64_t number) const { return value(std::to_string(number)); }
  bool number_unsigned(std::uint64_t number) const { return value(std::to_string(number)); }
  bool number_float(double number, const std::string& /*written*/) const {
    return value(fmt::format("{:#}", number));
  }
  bool string(const std::string& written) const { return value(written); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_array(std::size_t /*items*/) {
    constexpr std::size_t deepest = 64;
    if (path.size() == deepest) {
      refuse("nests its JSON more than {} deep, which no real file does", deepest);
    }
    path.emplace_back();
    return true;
  }
  bool end_array() {
    path.pop_back();
    return true;
  }
  bool start_object(std::size_t items) { return start_array(items); }
  bool key(const std::string& name) {
    path.back() = name;
    return true;
  }
  bool end_object() {
    path.pop_back();
    visitor->on_object_end(path);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const std::exception& error) const {
    constexpr std::size_t longest = 160;
    const std::string_view cause = error.what();
    const auto lines = std::ranges::count(text.substr(0, position - 1), '\n');
    refuse("has broken JSON in line {}: {}; fix it there",
           first_line + static_cast<std::size_t>(lines),
           cause.substr(cause.find(": ") == std::string_view::npos ? 0 : cause.find(": ") + 2,
                        longest));
  }
};

}  // namespace

void walk_json(std::string_view text, const JsonVisitor& visitor, std::size_t first_line) {
  JsonWalker walker{text, &visitor, first_line};
  nlohmann::json::sax_parse(text.begin(), text.end(), &walker);
}

bool is_whole_json(std::string_view text) {
  try {
    walk_json(text,
              {[](JsonPath /*path*/, std::string_view /*text*/) {}, [](JsonPath /*path*/) {}});
    return true;
  } catch (const stoker::BadInput&) {
    return false;
  }
}

}  // namespace datasets
