#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "foundation/base/checksum.hpp"
#include "foundation/base/failure.hpp"
#include "foundation/base/json.hpp"

namespace stoker {
namespace {

using Json = nlohmann::json;

// Builds a Value from the parser's events. The library's own ordered tree would search a table
// from its start for each key.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Value take() { return std::move(root_); }

  bool null() override { return add(Value()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Value::table()); }
  bool start_array(std::size_t /*size*/) override { return open(Value::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& key) override {
    open_.back().key = std::move(key);
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool add(Value value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (auto& [key, parent] = open_.back(); parent.is(Value::Type::list)) {
      parent.push(std::move(value));
    } else {
      parent.set(key, std::move(value));
    }
    return open_.size() <= Value::deepest_nesting;
  }

  bool open(Value empty) {
    open_.push_back({"", std::move(empty)});
    return open_.size() <= Value::deepest_nesting + 1;
  }

  bool close() {
    Value whole = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(whole));
  }

  Value root_;
  // These are the unfinished lists and tables, each with the key of its next entry.
  std::vector<Value::Entry> open_;
};

}  // namespace

std::optional<Value> parse_json(std::string_view text) {
  Builder builder;
  return Json::sax_parse(text.begin(), text.end(), &builder) ? std::optional(builder.take())
                                                             : std::nullopt;
}

std::optional<Value> parse_sealed_json(std::string_view text) {
  const std::size_t seal = text.rfind(seal_key);
  if (seal == std::string_view::npos ||
      !text.substr(seal + seal_key.size()).starts_with(checksum(text.substr(0, seal)))) {
    return std::nullopt;
  }
  return parse_json(text);
}

void require_format(const Value& stored, std::uint64_t newest, const std::string& where) {
  if (const std::uint64_t format = stored["format"].count_or(0); format > newest) {
    throw NewerFormat(
        fmt::format("{} has format {}, but this Stoker reads only up to {}; use a newer Stoker",
                    where, format, newest));
  }
}

}  // namespace stoker
