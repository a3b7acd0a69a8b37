#include "config/redaction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include "config/references.hpp"
#include "config/toml_reader.hpp"
#include "config/toml_writer.hpp"
#include "foundation/base/failure.hpp"
#include "foundation/base/secret_marks.hpp"
#include "foundation/base/text.hpp"

namespace stoker::config {

// A text or an integer in a setting's value, or a key of one of its tables.
struct Redactor::Leaf {
  const Setting* setting = nullptr;
  std::string path{};
  std::string name{};  // the key or command-line option that names the value
  bool name_is_inherited = false;
  bool is_key = false;
  Value value{};

  std::string text() const {
    return value.is(Value::Type::text) ? value.text() : std::to_string(value.integer());
  }

  std::vector<Insertion> insertions() const {
    const std::string whole = text();
    std::vector<Insertion> found;
    if (setting != nullptr && !is_key && setting->insertions.contains(whole)) {
      found = setting->insertions.at(whole);
    }
    std::erase_if(found, [&](const Insertion& each) {
      return each.span.end > whole.size() || each.span.begin == each.span.end;
    });
    return found;
  }
};

struct Redactor::Piece {
  TextSpan span;
  std::string variable{};  // empty if the secret was written out
};

namespace {

constexpr std::size_t none = std::string::npos;

std::vector<TextSpan> occurrences(std::string_view text, std::string_view part) {
  std::vector<TextSpan> spans;
  for (std::size_t at = text.find(part); at != none; at = text.find(part, at + part.size())) {
    spans.push_back({at, at + part.size()});
  }
  return spans;
}

// The result is sorted, and has no overlaps.
std::vector<TextSpan> merged(std::vector<TextSpan> spans) {
  std::ranges::sort(spans, {}, &TextSpan::begin);
  std::vector<TextSpan> result;
  for (const TextSpan& span : spans) {
    if (!result.empty() && span.begin < result.back().end) {
      result.back().end = std::max(result.back().end, span.end);
    } else {
      result.push_back(span);
    }
  }
  return result;
}

std::string with_masks(std::string_view text, std::vector<TextSpan> spans) {
  std::string result;
  std::size_t at = 0;
  for (const TextSpan& span : merged(std::move(spans))) {
    result.append(text.substr(at, span.begin - at)).append(secret_mask);
    at = span.end;
  }
  return result.append(text.substr(at));
}

bool has_letter_or_digit(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char each) { return std::isalnum(each) != 0; });
}

std::vector<TextSpan> references_to_variables(std::string_view text) {
  std::vector<TextSpan> spans;
  for (const TextSpan& start : occurrences(text, "${")) {
    const std::size_t end =
        text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", start.end);
    if (end != none && text[end] == '}') {
      spans.push_back({start.begin, end + 1});
    }
  }
  return spans;
}

// Each mask in `pattern` stands for any text.
bool matches(std::string_view pattern, std::string_view text) {
  std::size_t from = 0;
  std::size_t at = 0;
  for (const TextSpan& mask : occurrences(pattern, secret_mask)) {
    const std::string_view part = pattern.substr(from, mask.begin - from);
    at = text.find(part, at);
    if (at == none || (from == 0 && at != 0)) {
      return false;
    }
    at += part.size();
    from = mask.end;
  }
  return from > 0 && text.substr(at).ends_with(pattern.substr(from));
}

// What counts as a secret depends on the environment, so one side may show what the other hides.
bool differ_only_in_secrets(const std::string& one, const std::string& other) {
  const auto pattern_of = [](const std::string& text) {
    std::vector<TextSpan> spans = signed_queries_in(text);
    std::ranges::copy(references_to_variables(text), std::back_inserter(spans));
    return with_masks(text, spans);
  };
  const auto how_hidden = [](const std::string& text) {
    return !references_to_variables(text).empty() ? 2 : text.find(secret_mask) != none ? 1 : 0;
  };
  const std::string first = pattern_of(one);
  const std::string second = pattern_of(other);
  return first == second || (how_hidden(one) > how_hidden(other) && matches(first, second)) ||
         (how_hidden(other) > how_hidden(one) && matches(second, first));
}

Value aligned(const Value& before, const Value& now) {
  if (before == Value(secret_mask) && now.is(Value::Type::integer)) {
    return now;
  }
  if (before.is(Value::Type::text) && now.is(Value::Type::text)) {
    return differ_only_in_secrets(before.text(), now.text()) ? now : before;
  }
  Value result = before.items().empty() && before.entries().empty() ? before : Value();
  for (std::size_t at = 0; at < before.items().size(); ++at) {
    result.push(aligned(before.items()[at], at < now.items().size() ? now.items()[at] : Value()));
  }
  for (const auto& [key, item] : before.entries()) {
    result.set(key, aligned(item, now[key]));
  }
  return result;
}

}  // namespace

Redactor::Redactor(const std::vector<Setting>& settings) : settings_(&settings) {
  const auto add = [&](const std::string& name, const std::string& text,
                       const std::vector<TextSpan>& spans) {
    std::set<std::string_view> seen;
    for (const TextSpan& span : spans) {
      if (seen.insert(span.of(text)).second) {
        secrets_.push_back({seen.size() > 1 ? fmt::format("{} #{}", name, seen.size()) : name,
                            std::string(span.of(text))});
      }
    }
  };
  for (const Setting& setting : settings) {
    walk(setting.value, root_of(setting), [&](const Leaf& leaf) {
      add(leaf.path, leaf.text(), evident_spans(leaf));
      return leaf.value;
    });
  }
  // A list of signed URLs may hold thousands of secrets, but those are found by their form anyway.
  constexpr std::size_t most_searched = 200;
  for (const auto& [name, secret] : secrets_) {
    if (searched_.size() < most_searched && std::ranges::count(searched_, secret) == 0) {
      searched_.push_back(secret);
    }
  }
  const std::size_t own = secrets_.size();
  for (const auto& [name, value] : variables_) {
    add(name, value,
        is_secret_variable(name, value) ? std::vector{TextSpan{0, value.size()}}
                                        : secrets_in(value));
  }
  for (std::size_t at = own; at < secrets_.size(); ++at) {
    searched_.push_back(secrets_[at].value);
  }
  std::ranges::stable_sort(variables_, std::greater(),
                           [](const SecretVariable& each) { return each.value.size(); });
}

Redactor::Leaf Redactor::root_of(const Setting& setting) {
  // A path only says where a secret is, so its key's name doesn't make it a secret.
  const bool is_path = setting.option.type == OptionType::path;
  return {&setting, setting.key(), is_path ? "" : setting.option.name, is_path};
}

Value Redactor::walk(const Value& value, const Leaf& place, const Change& change) {
  // Smaller numbers are not passwords, and a numeric `token` is an index into a vocabulary.
  constexpr std::int64_t least_secret_number = 1000;
  if (value.is(Value::Type::text) || (value.is(Value::Type::integer) && place.name != "token" &&
                                      value.integer() >= least_secret_number)) {
    Leaf leaf = place;
    leaf.value = value;
    return change(leaf);
  }
  Value result = value.items().empty() && value.entries().empty() ? value : Value();
  std::string previous;
  for (const Value& item : value.items()) {
    Leaf inner = place;
    inner.path += fmt::format(".{}", result.items().size());
    const bool follows_option = previous.starts_with("--") && previous.find('=') == none &&
                                !item.text_or("").starts_with("--");
    const bool follows_header =
        value.items().size() == 2 && (previous.starts_with("X-") || previous == "Authorization");
    inner.name = follows_option || follows_header ? previous : inner.name;
    result.push(walk(item, inner, change));
    previous = item.text_or("");
  }
  // All of `credentials = { ... }` is secret, unless it is a call of Python code.
  const bool inherits = !value.entries().empty() && !value.has("target") &&
                        (place.name_is_inherited || is_secret(place.name, "x"));
  for (const auto& [key, item] : value.entries()) {
    const Value written = change({place.setting, place.path, "", false, true, key});
    // A key that is not a plain name may hold a secret, so the path uses its position instead.
    const std::string part = is_plain_name(key) ? key : std::to_string(result.entries().size());
    result.set(
        written.text(),
        walk(item, {place.setting, place.path + "." + part, inherits ? place.name : key, inherits},
             change));
  }
  return result;
}

std::vector<TextSpan> Redactor::evident_spans(const Leaf& leaf) {
  const std::string text = leaf.text();
  std::vector<TextSpan> spans = secrets_in(text);
  const bool is_declared = leaf.setting != nullptr && leaf.setting->option.secret && !leaf.is_key;
  if ((is_declared && !text.empty()) || is_secret(leaf.name, text)) {
    const std::size_t space = text.find(' ');
    const bool has_scheme =
        space < text.size() - 1 &&
        (text.starts_with("Bearer ") || text.starts_with("Basic ") || text.starts_with("Token "));
    spans.insert(spans.begin(), {has_scheme ? space + 1 : 0, text.size()});
  }
  for (const auto& [span, name, is_variable] : leaf.insertions()) {
    if (is_variable ? is_secret_variable(name, span.of(text)) : is_secret(name, span.of(text))) {
      spans.push_back(span);
    }
  }
  return spans;
}

std::vector<TextSpan> Redactor::spans_in(const Leaf& leaf) const {
  std::vector<TextSpan> spans = evident_spans(leaf);
  if (!leaf.value.is(Value::Type::text)) {
    return merged(spans);
  }
  const std::string& text = leaf.value.text();
  // A password such as "python" must not be found in the name of a plugin.
  const bool is_argument =
      !leaf.is_key && (leaf.setting == nullptr || leaf.setting->option.type == OptionType::code);
  for (const std::string& secret : searched_) {
    if (is_distinctive(secret) || (is_argument && secret == text &&
                                   (leaf.setting == nullptr || text.size() >= shortest_secret))) {
      std::ranges::copy(occurrences(text, secret), std::back_inserter(spans));
    }
  }
  return merged(spans);
}

// Finds the parts that a reference to a variable could replace. They are sorted and don't overlap.
std::vector<Redactor::Piece> Redactor::variables_in(const Leaf& leaf) const {
  const std::string text = leaf.text();
  std::map<std::size_t, Piece> found;  // by end offset
  const auto add = [&](const TextSpan& span, const std::string& name) {
    const auto next = found.upper_bound(span.begin);
    if (next == found.end() || !next->second.span.overlaps(span)) {
      found[span.end] = {span, name};
    }
  };
  for (const Insertion& insertion : leaf.insertions()) {
    if (insertion.is_variable) {
      add(insertion.span, insertion.name);
    }
  }
  for (const auto& [name, value] : variables_) {
    // If a reference is the whole value, a string of digits would be read back as a number.
    const bool may_stand = !leaf.is_key && is_distinctive(value) &&
                           (value != text || read_typed(value, {}).scalar == leaf.value);
    for (const TextSpan& span : may_stand ? occurrences(text, value) : std::vector<TextSpan>()) {
      add(span, name);
    }
  }
  std::vector<Piece> pieces;
  pieces.reserve(found.size());
  for (const auto& [end, piece] : found) {
    pieces.push_back(piece);
  }
  return pieces;
}

std::vector<Redactor::Piece> Redactor::pieces_of(const Leaf& leaf) const {
  const std::vector<TextSpan> secrets = spans_in(leaf);
  if (secrets.empty()) {
    return {};
  }
  const std::string text = leaf.text();
  // A variable that holds part of a secret is replaced as a whole.
  std::vector<Piece> variables = variables_in(leaf);
  std::erase_if(variables, [&](const Piece& piece) {
    const auto next = std::ranges::upper_bound(secrets, piece.span.begin, {}, &TextSpan::end);
    return next == secrets.end() || !next->overlaps(piece.span);
  });
  std::vector<TextSpan> spans = secrets;
  for (const Piece& piece : variables) {
    spans.push_back(piece.span);
  }
  std::vector<Piece> pieces;
  auto next = variables.begin();
  for (TextSpan span : merged(spans)) {
    const auto first = next;
    std::string rest;
    std::size_t at = span.begin;
    for (; next != variables.end() && next->span.begin < span.end; ++next) {
      rest += text.substr(at, next->span.begin - at);
      at = next->span.end;
    }
    rest += text.substr(at, span.end - at);
    // A '$' before a reference would escape it.
    for (const std::size_t least = pieces.empty() ? 0 : pieces.back().span.end;
         span.begin > least && text[span.begin - 1] == '$'; --span.begin) {
      rest += '$';
    }
    if (first == next || has_letter_or_digit(rest) || rest.find('$') != none) {
      pieces.push_back({span});
    } else {
      pieces.insert(pieces.end(), first, next);
    }
  }
  return pieces;
}

std::string Redactor::placeholder_for(const Leaf& leaf, const std::string& secret) {
  const bool needs_quotes =
      leaf.value.is(Value::Type::text) && read_typed(secret, {}).scalar != Value(secret);
  const std::string value = needs_quotes ? toml_value(secret, false) : secret;
  std::string& name = placeholders_[value];
  std::string plain(placeholder_prefix);
  for (const char character : leaf.path) {
    const auto byte = static_cast<unsigned char>(character);
    plain += std::isalnum(byte) != 0 ? static_cast<char>(std::toupper(byte)) : '_';
  }
  while (name.empty()) {
    const int use = ++uses_of_name_[plain];
    const std::string tried = use == 1 ? plain : fmt::format("{}__{}", plain, use);
    const char* present = std::getenv(tried.c_str());
    name = present == nullptr || present == value ? tried : "";
  }
  return name;
}

Value Redactor::stored(const Setting& setting) {
  return walk(setting.option.written(setting.value), root_of(setting), [&](const Leaf& leaf) {
    const std::vector<Piece> pieces = pieces_of(leaf);
    if (pieces.empty() && (leaf.is_key || !leaf.value.is(Value::Type::text))) {
      return leaf.value;
    }
    const std::string text = leaf.text();
    std::string result;
    std::size_t at = 0;
    for (const auto& [span, variable] : pieces) {
      result += fmt::format(
          "{}${{{}}}", escape_references(text.substr(at, span.begin - at)),
          variable.empty() ? placeholder_for(leaf, std::string(span.of(text))) : variable);
      at = span.end;
    }
    return Value(result + escape_references(text.substr(at)));
  });
}

Value Redactor::shown(const Setting& setting) const {
  return walk(setting.value, root_of(setting), [&](const Leaf& leaf) {
    const std::vector<Piece> pieces = pieces_of(leaf);
    const std::string text = leaf.text();
    std::string result;
    std::size_t at = 0;
    for (const auto& [span, variable] : pieces) {
      const bool is_users = !variable.empty() && !variable.starts_with(placeholder_prefix);
      result += text.substr(at, span.begin - at);
      result += is_users ? "${" + variable + "}" : std::string(secret_mask);
      at = span.end;
    }
    return pieces.empty() ? leaf.value : Value(result + text.substr(at));
  });
}

Value Redactor::mask(const Leaf& leaf) const {
  const std::vector<TextSpan> spans = spans_in(leaf);
  return spans.empty() ? leaf.value : Value(with_masks(leaf.text(), spans));
}

Value Redactor::comparable(const Setting& setting) const {
  return walk(setting.value, root_of(setting), [&](const Leaf& leaf) { return mask(leaf); });
}

Value Redactor::masked(const Value& value, const std::string& key) const {
  return walk(value, {.name = key}, [&](const Leaf& leaf) { return mask(leaf); });
}

void Redactor::export_placeholders() {
  for (const Setting& setting : *settings_) {
    if (!setting.option.secret) {
      stored(setting);
    }
  }
  for (const auto& [value, name] : placeholders_) {
    ::setenv(name.c_str(), value.c_str(), 1);
  }
}

Value masked(const Value& value, const std::string& key) {
  const std::vector<Setting> no_settings;
  return Redactor(no_settings).masked(value, key);
}

Value ignoring_secrets(const Value& before, const Value& now) {
  return aligned(masked(before), now);
}

Value secrets_by_name(const Config& config) {
  Value secrets = Value::table();
  for (const Redactor redactor(config.settings());
       const auto& [name, secret] : redactor.secrets()) {
    secrets.set(name, secret);
  }
  return secrets;
}

Value mark_secrets_in_prepared(const Value& results, const Config& config) {
  const SecretMarks marks(secrets_by_name(config));
  Value marked = results;
  for (const auto& [table, result] : results.entries()) {
    marked.set(table, marks.mark(result.text()));
  }
  return marked;
}

Value restore_secrets_in_prepared(const Value& results, const Config& config) {
  const SecretMarks marks(secrets_by_name(config));
  Value restored = results;
  for (const auto& [table, result] : results.entries()) {
    std::string text = marks.restore(result.text());
    if (const std::string missing = SecretMarks::first_name_in(text);
        !missing.empty() && config.find(table + ".plugin") != nullptr) {
      throw bad_input(
          fmt::format("what was prepared for {} held the secret {}, which was not stored; give it "
                      "again, or remove prepared.json from the run's folder",
                      table, missing));
    }
    restored.set(table, std::move(text));
  }
  return restored;
}

}  // namespace stoker::config
