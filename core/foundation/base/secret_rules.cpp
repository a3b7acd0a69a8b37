#include "foundation/base/secret_rules.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "foundation/base/text.hpp"

namespace stoker {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view ends_of_url = " \t\r\n\"'<>";

// Each list has a space on both sides of every word.
constexpr std::string_view secret_words =
    " password passwords passwd passphrase pwd secret secrets credential credentials auth "
    "authorization bearer cookie cookies jwt sshpass webhook ";
constexpr std::string_view doubtful_words = " token key keys pass pw pat sas signature ";
// After one of these words, `token`, `key` or `pass` names a secret.
constexpr std::string_view secret_qualifiers =
    " access account admin anthropic api app auth aws azure bearer bot clearml client cohere comet "
    "databricks db decryption encryption gemini gh github gitlab google groq hf hub huggingface "
    "kaggle license mistral mlflow mysql neptune oauth openai openrouter pg postgres private redis "
    "refresh roboflow s3 sas secret security service session signing slack smtp storage "
    "subscription wandb ";
// After one of these words, `token` or `key` names a tokenizer's token or a batch's key.
constexpr std::string_view ordinary_qualifiers =
    " audio begin blank bos cache class cls data delimiter end eod eog eol eom eos eot feature "
    "field hash id image img input label mask metric oov output pad padding per placeholder prefix "
    "prompt public sep separator silence sort sos space special split start stop suffix target "
    "text unk unknown video ";
// A name that ends with one of these words only locates or describes a secret.
constexpr std::string_view descriptive_words =
    " dir endpoint env file folder hash id ids name path type uri url var ";

bool is_among(std::string_view words, std::string_view word) {
  return words.find(" " + std::string(word) + " ") != none;
}

bool is_digit(char character) { return character >= '0' && character <= '9'; }
bool is_upper(char character) { return character >= 'A' && character <= 'Z'; }
bool is_lower(char character) { return character >= 'a' && character <= 'z'; }
bool is_letter(char character) { return is_upper(character) || is_lower(character); }
bool is_alphanumeric(char character) { return is_letter(character) || is_digit(character); }
bool is_in_name(char character) {
  return is_alphanumeric(character) || character == '_' || character == '-';
}
bool is_in_identifier(char character) { return is_letter(character) || character == '_'; }
bool is_in_token(char character) {
  return is_in_name(character) || std::string_view(".~+/=:%").find(character) != none;
}

// The words of "X-Api-Key", "apiKey" and "API_KEY_2" all end with "api" and "key".
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (!is_alphanumeric(name[at]) || (at > 0 && is_upper(name[at]) && is_lower(name[at - 1]))) {
      words.emplace_back();
    }
    if (is_alphanumeric(name[at])) {
      words.back() += static_cast<char>(std::tolower(name[at]));
    }
  }
  std::erase_if(words, [](const std::string& word) { return std::ranges::all_of(word, is_digit); });
  if (words.empty()) {
    return words;
  }
  std::string& last = words.back();
  last.erase(last.find_last_not_of("0123456789") + 1);
  for (const std::string_view ending : {"password", "secret", "token", "key"}) {
    if (const std::string start = last.substr(0, last.size() - ending.size());
        last.ends_with(ending) && !start.empty() &&
        (ending == "password" || is_among(secret_qualifiers, start))) {
      last = start;
      words.emplace_back(ending);
      break;
    }
  }
  return words;
}

// Generated keys have long runs of letters and digits, unlike "pixel_values" or "features256".
bool looks_generated(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view run(rest.begin(), std::ranges::find_if_not(rest, is_alphanumeric));
    const auto digits = std::ranges::count_if(run, is_digit);
    const bool is_numbered_word =
        std::all_of(std::ranges::find_if_not(run, is_lower), run.end(), is_digit);
    if (!is_numbered_word && (run.size() >= 20 || (run.size() >= 16 && digits > 0) ||
                              (run.size() >= 10 && digits >= 3))) {
      return std::ranges::all_of(text, is_in_token);
    }
    rest.remove_prefix(std::min(run.size() + 1, rest.size()));
  }
  return false;
}

// Returns whether `text` is a placeholder that a config, a shell or a template will fill in.
bool is_reference(std::string_view text) {
  const auto is_in_variable = [](char each) { return is_in_name(each) && !is_lower(each); };
  return text == "{}" || text == secret_mask ||
         (text.starts_with("${") && text.find('}') >= text.size() - 1) ||
         (text.starts_with('$') && std::ranges::all_of(text.substr(1), is_in_variable));
}

bool may_be_secret(std::string_view text) {
  const auto is_ending = [&](const char* ending) { return text.ends_with(ending); };
  return !text.empty() && !is_reference(text) &&
         !is_among(" true false True False none None null auto ", text) &&
         std::ranges::none_of(std::initializer_list{".json", ".pem", ".txt", ".yaml"}, is_ending);
}

bool is_signature(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && is_among(" sig signature hmac ", words.back());
}

std::size_t end_of(std::string_view text, std::size_t from, std::string_view ends) {
  return std::min(text.find_first_of(ends, from), text.size());
}

// One slash after the scheme is enough, since a URL that is normalised as a path loses the second.
void add_url_credentials(std::string_view text, std::vector<TextSpan>& spans) {
  for (std::size_t at = text.find(":/"); at != none; at = text.find(":/", at + 2)) {
    const std::size_t begin = std::min(text.find_first_not_of('/', at + 1), text.size());
    const std::string_view rest = text.substr(begin, text.find(":/", begin) - begin);
    const std::string_view credentials =
        credentials_in_url(rest.substr(0, rest.find_first_of(" \t\r\n")), true);
    const std::string_view user = credentials.substr(0, credentials.find(':'));
    if (looks_generated(user)) {
      spans.push_back({begin, begin + user.size()});
    }
    if (credentials.size() > user.size() + 1 &&
        !is_reference(credentials.substr(user.size() + 1))) {
      spans.push_back({begin + user.size() + 1, begin + credentials.size()});
    }
  }
}

// WebDataset reads shards through commands such as `curl -u user:password`.
void add_curl_passwords(std::string_view text, std::vector<TextSpan>& spans) {
  for (const std::string_view option : {" -u ", " --user "}) {
    for (std::size_t at = text.find(option, text.find("curl ")); at != none;
         at = text.find(option, at + 1)) {
      const std::size_t begin =
          std::min(text.find_first_not_of("\"'", at + option.size()), text.size());
      const std::size_t end = end_of(text, begin, ends_of_url);
      const TextSpan password{std::min(end_of(text.substr(0, end), begin, ":") + 1, end), end};
      if (may_be_secret(password.of(text))) {
        spans.push_back(password);
      }
    }
  }
}

// Finds the value that follows `name` in a query, a command line, a header or JSON.
TextSpan value_after(std::string_view text, TextSpan name) {
  const std::string_view word = name.of(text);
  const std::string_view rest = text.substr(name.end);
  const bool is_header = word.find('-') != none || is_among(" Authorization authorization ", word);
  std::size_t at = name.end;
  if (rest.starts_with("\":") || rest.starts_with("':") || (rest.starts_with(':') && is_header)) {
    at = text.find_first_not_of(' ', text.find(':', at) + 1);
  } else if (rest.starts_with(":-")) {
    at += 2;
  } else if (rest.starts_with('=') || (rest.starts_with(' ') && !rest.starts_with(" -") &&
                                       (word.starts_with("--") || word == "Bearer"))) {
    at += 1;
  } else {
    return {};
  }
  if (at >= text.size()) {
    return {};
  }
  if (text[at] == '"' || text[at] == '\'') {
    return {at + 1, end_of(text, at + 1, text.substr(at, 1))};
  }
  for (const std::string_view scheme :
       {"Bearer ", "bearer ", "Basic ", "basic ", "Token ", "token "}) {
    at += text.substr(at).starts_with(scheme) ? scheme.size() : 0;
  }
  return {at, end_of(text, at, " \t\r\n\"'&;,#}")};
}

void add_named_values(std::string_view text, std::vector<TextSpan>& spans) {
  constexpr std::string_view generated = "A1B2C3D4E5F6";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t begin = at;
    while (at < text.size() && is_in_name(text[at])) {
      ++at;
    }
    const std::string_view name = text.substr(begin, at - begin);
    const bool is_in_query = begin > 0 && (text[begin - 1] == '?' || text[begin - 1] == '&');
    const auto is_secret_here = [&](std::string_view value) {
      return name == "Bearer" ? is_distinctive(value)
                              : is_secret(name, value) || (is_in_query && is_signature(name));
    };
    // The search is linear: only names that can hold secrets have their values read, once each.
    if (name.empty() || at == text.size() || !is_secret_here(generated)) {
      continue;
    }
    const TextSpan value = value_after(text, {begin, at});
    const std::string_view found = value.of(text);
    const bool is_for_a_shell = found.starts_with('$') || found.starts_with('`');
    if (may_be_secret(found) && !is_for_a_shell && is_secret_here(found)) {
      spans.push_back(value);
    }
    at = std::max(at, value.end);
  }
}

}  // namespace

bool is_secret(std::string_view name, std::string_view text) {
  const std::vector<std::string> words = words_of(name);
  if (words.empty() || !may_be_secret(text)) {
    return false;
  }
  const std::string& last = words.back();
  const std::string before = words.size() > 1 ? words[words.size() - 2] : "";
  if (is_among(secret_words, last) ||
      is_among(" webhook_url connection_string ", before + "_" + last)) {
    return true;
  }
  const auto has_word = [&](std::string_view list) {
    return std::ranges::any_of(words, [&](const auto& word) { return is_among(list, word); });
  };
  if (!is_among(doubtful_words, last)) {
    return (!is_among(descriptive_words, last) || (before == "key" && last == "id")) &&
           (has_word(" password passwd ") ||
            (has_word(" secret token key ") && looks_generated(text)));
  }
  // Recommenders and federated learning call table columns `client_key` or `session_key`.
  const bool may_be_column = last == "key" && is_among(" client session ", before);
  if (is_among(secret_qualifiers, before) && !may_be_column) {
    return true;
  }
  if (is_among(ordinary_qualifiers, before)) {
    return last == "token" && looks_generated(text);
  }
  const bool is_no_word = text.size() >= shortest_secret && std::ranges::any_of(text, is_letter) &&
                          !std::ranges::all_of(text, is_in_identifier);
  if (last != "token") {
    return looks_generated(text) || (is_among(" pass pw ", last) && is_no_word);
  }
  const bool is_special_token = text.starts_with('<') || text.starts_with('[');
  return !is_special_token && std::ranges::any_of(text, is_alphanumeric) &&
         (before.empty() || is_no_word || looks_generated(text));
}

bool is_secret_variable(std::string_view name, std::string_view value) {
  if (name.starts_with(placeholder_prefix)) {
    return true;
  }
  if (name.ends_with("PWD") && value.starts_with('/')) {
    return false;
  }
  // Environment variables rarely name a batch's key, so their values need not look generated.
  const std::vector<std::string> words = words_of(name);
  return is_secret(name, value) ||
         (words.size() > 1 && is_among(" key pass pat ", words.back()) &&
          !is_among(ordinary_qualifiers, words[words.size() - 2]) && may_be_secret(value) &&
          value.size() >= shortest_secret && !value.starts_with('/') &&
          !std::ranges::all_of(value, is_in_identifier));
}

std::vector<TextSpan> secrets_in(std::string_view text) {
  std::vector<TextSpan> spans;
  add_url_credentials(text, spans);
  add_curl_passwords(text, spans);
  add_named_values(text, spans);
  return spans;
}

std::vector<TextSpan> signed_queries_in(std::string_view text) {
  std::vector<TextSpan> spans;
  for (std::size_t at = text.find('?'); at != none; at = text.find('?', at)) {
    const TextSpan query{at + 1, end_of(text, at, ends_of_url)};
    if (std::ranges::any_of(split(query.of(text), '&'), [](const std::string& parameter) {
          return parameter.find('=') != none &&
                 is_signature(parameter.substr(0, parameter.find('=')));
        })) {
      spans.push_back(query);
    }
    at = query.end;
  }
  return spans;
}

bool is_distinctive(std::string_view secret) {
  constexpr std::size_t longest_word = 11;
  return secret.size() > longest_word ||
         (secret.size() >= shortest_secret && !std::ranges::all_of(secret.substr(1), is_lower) &&
          !std::ranges::all_of(secret, is_digit));
}

std::vector<SecretVariable> secret_variables() {
  std::vector<SecretVariable> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    if (value.size() >= shortest_secret &&
        (is_secret_variable(name, value) || !secrets_in(value).empty())) {
      found.push_back({std::string(name), std::string(value)});
    }
  }
  return found;
}

std::string_view credentials_in_url(std::string_view url, bool may_lack_scheme) {
  const std::size_t scheme = url.find("://");
  const std::string_view rest = url.substr(scheme == none ? 0 : scheme + 3);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  // If the text after the colon is not a port, it is a password with an unescaped slash.
  const std::size_t colon = authority.find(':');
  const bool is_cut = colon != none && authority.find_first_of("@[") == none &&
                      !parse_count(authority.substr(colon + 1));
  const std::size_t end = (is_cut ? rest : authority).rfind('@');
  return end == none || (scheme == none && !may_lack_scheme) ? std::string_view()
                                                             : rest.substr(0, end);
}

}  // namespace stoker
