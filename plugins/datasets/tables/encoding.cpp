#include "tables/encoding.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "common/bytes.hpp"

namespace datasets {
namespace {

// Returns how much of `text` was valid. With no `to`, it only checks.
std::size_t convert(std::string_view text, const std::string& encoding, std::string* to) {
  iconv_t opened = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw stoker::BadInput(
        fmt::format("can't be read as {}; `iconv -l` lists the encodings", encoding), "encoding");
  }
  const std::unique_ptr<void, decltype(&::iconv_close)> converter(opened, ::iconv_close);
  char* input = const_cast<char*>(text.data());
  std::size_t left = text.size();
  for (bool goes_on = true; left > 0 && goes_on;) {
    std::array<char, 1U << 14U> chunk;
    char* output = chunk.data();
    std::size_t room = chunk.size();
    goes_on = ::iconv(opened, &input, &left, &output, &room) != SIZE_MAX || errno == E2BIG;
    if (to != nullptr) {
      to->append(chunk.data(), output);
    }
  }
  return text.size() - left;
}

std::string encoding_of(std::string_view file) {
  using namespace std::string_view_literals;
  if (file.starts_with("\xFF\xFE\0\0"sv) || file.starts_with("\0\0\xFE\xFF"sv)) {
    return "UTF-32";
  }
  if (file.starts_with("\xFF\xFE") || file.starts_with("\xFE\xFF")) {
    return "UTF-16";
  }
  if (file.size() >= 2 && (file[0] == 0) != (file[1] == 0)) {
    return file[0] == 0 ? "UTF-16BE" : "UTF-16LE";
  }
  const auto* beyond_ascii =
      std::ranges::find_if(file, [](char byte) { return (byte & 0x80) != 0; });
  const std::string_view rest(beyond_ascii, file.end());
  return file.starts_with("\uFEFF") || convert(rest, "UTF-8", nullptr) == rest.size()
             ? ""
             : "WINDOWS-1252";
}

}  // namespace

std::string_view as_utf8(std::string_view file, const std::string& encoding, std::string& room) {
  constexpr std::size_t glimpse_bytes = 4096;
  if (const std::string kind = guess_kind(file, "");
      !kind.empty() && (file.starts_with('<') || file.starts_with("version") ||
                        file.substr(0, glimpse_bytes).find('\0') != std::string_view::npos)) {
    refuse("is not a table in text: {}; save it as CSV", kind);
  }
  std::string_view text = file;
  if (const std::string from = encoding == "auto" ? encoding_of(file) : encoding; !from.empty()) {
    if (const std::size_t valid = convert(file, from, &room); valid < file.size()) {
      refuse("is not text in {}: byte {} is amiss; set `encoding`, or save it as UTF-8",
             from == "WINDOWS-1252" ? "UTF-8 or Windows-1252" : from, valid);
    }
    text = room;
  }
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    refuse("is not text, or is damaged: line {} has a zero byte; save or copy it again",
           std::ranges::count(text.substr(0, at), '\n') + 1);
  }
  while (text.starts_with("\uFEFF")) {
    text.remove_prefix(3);
  }
  return text.substr(0, text.size() - (text.ends_with('\x1A') ? 1 : 0));  // DOS ends a file so
}

}  // namespace datasets
