#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stoker/plugin.hpp>
#include <string>
#include <string_view>

namespace trackers {

inline std::string trimmed(std::string_view text, std::string_view dropped = " \t\r\n") {
  const std::size_t first = text.find_first_not_of(dropped);
  return first == std::string_view::npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(dropped) - first + 1));
}

// Returns "" if the environment variable isn't set.
inline std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return trimmed(value != nullptr ? value : "");
}

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return text;
}

// Returns the file's text without a byte order mark, or "" if the file can't be read.
inline std::string contents_of(const std::string& path) {
  std::ostringstream read;
  read << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string text = read.str();
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

// Removes a trailing slash, and adds a scheme: "localhost:5000" becomes "http://localhost:5000".
inline std::string server_address(std::string_view written) {
  const std::string address = trimmed(trimmed(written), "/");
  return address.empty() || address.find("://") != std::string::npos ? address
                                                                     : "http://" + address;
}

inline std::string without_credentials(std::string address) {
  const std::size_t start = address.find("://") + 3;
  const std::size_t end = address.substr(0, address.find('/', start)).rfind('@');
  return end == std::string::npos ? address : address.erase(start, end + 1 - start);
}

// This suffix distinguishes names that have become equal by being shortened or cleaned.
inline std::string short_hash(std::string_view text) {
  std::uint64_t hash = 0;
  for (const char letter : text) {
    hash = stoker_random_derive(hash, static_cast<unsigned char>(letter));
  }
  return fmt::format("{:06x}", hash >> 40U);
}

// Returns a name that any server accepts as one segment of a path.
inline std::string file_name_for(std::string_view name) {
  constexpr std::size_t longest = 100;
  std::string safe(name.substr(0, longest));
  std::ranges::replace_if(
      safe,
      [](unsigned char letter) {
        return letter > 127 || (std::isalnum(letter) == 0 && letter != '-' && letter != '.');
      },
      '_');
  safe = trimmed(safe, ".");
  return safe == name && !safe.empty() ? safe : safe + "-" + short_hash(name);
}

// Returns the path of an image, file or text among a run's artifacts. A replay gets the same path.
inline std::string artifact_path(const stoker::Event& event, std::string_view folder,
                                 std::string_view extension) {
  if (event.name.starts_with("incidents/")) {
    return "incidents/" + file_name_for(event.name.substr(event.name.find('/') + 1));
  }
  const std::string suffix = extension.empty() ? "" : "." + file_name_for(extension.substr(1));
  return fmt::format("{}/{}/step-{:09}{}", folder, file_name_for(event.name), event.step, suffix);
}

inline std::string extension_of(const stoker::Event& event) {
  return std::filesystem::path(event.path).extension();
}

inline std::string setting_text(const stoker_value& setting) {
  switch (setting.type) {
    case STOKER_VALUE_BOOLEAN: return setting.integer != 0 ? "true" : "false";
    case STOKER_VALUE_INTEGER: return std::to_string(setting.integer);
    case STOKER_VALUE_REAL: return fmt::format("{}", setting.real);
    default: return setting.text != nullptr ? setting.text : "";
  }
}

}  // namespace trackers
