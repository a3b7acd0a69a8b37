#include "tables/encoding.hpp"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>

#include <algorithm>
#include <array>

#include "common/bytes.hpp"

namespace datasets {
namespace {

constexpr std::size_t piece_bytes = 1U << 14U;  // ICU counts in 32 bits, so it gets pieces.

[[noreturn]] void refuse_encoding(std::string_view before, const std::string& fault) {
  throw stoker::BadInput(
      fmt::format(
          R"(is damaged, or in another encoding: line {} {}; save it as UTF-8, or set `encoding`, as to "windows-1252" or "UTF-16LE")",
          std::ranges::count(before, '\n') + 1, fault),
      "encoding");
}

std::string_view convert(std::string_view file, const char* encoding, std::string& room) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer from(ucnv_open(encoding, &status));
  const icu::LocalUConverterPointer to(ucnv_open("UTF-8", &status));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (status > U_ZERO_ERROR) {
    throw stoker::BadInput(
        fmt::format(R"(can't be read as {}; give an encoding's name, as "windows-1252")", encoding),
        "encoding");
  }
  const bool needs_copy = ucnv_getType(from.getAlias()) != UCNV_UTF8;
  std::array<char, piece_bytes> piece;
  std::array<UChar, piece_bytes> pivot;
  UChar* pivot_start = pivot.data();
  UChar* pivot_end = pivot.data();
  for (const char* input = file.begin(); input != file.end() || status > U_ZERO_ERROR;) {
    const char* limit = input + std::min<std::ptrdiff_t>(file.end() - input, piece_bytes);
    char* output = piece.data();
    status = U_ZERO_ERROR;
    ucnv_convertEx(to.getAlias(), from.getAlias(), &output, piece.end(), &input, limit,
                   pivot.data(), &pivot_start, &pivot_end, pivot.end(), 0,
                   limit == file.end() ? 1 : 0, &status);
    if (status > U_ZERO_ERROR && status != U_BUFFER_OVERFLOW_ERROR) {
      refuse_encoding({file.begin(), input}, fmt::format("is not {}", encoding));
    }
    room.append(piece.data(), needs_copy ? output : piece.data());
  }
  return needs_copy ? std::string_view(room) : file;
}

}  // namespace

std::string_view as_utf8(std::string_view file, const std::string& encoding, std::string& room) {
  const std::string_view start = file.substr(0, 4096);
  if (const std::string kind = guess_kind(file, "");
      !kind.empty() && (file.starts_with('<') || file.starts_with("version") ||
                        start.find('\0') != std::string_view::npos)) {
    refuse("is not a table in text: {}; save it as CSV", kind);
  }
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(
      start.data(), static_cast<std::int32_t>(start.size()), nullptr, &status);
  const char* stated = encoding == "auto" ? "UTF-8" : encoding.c_str();
  std::string_view text = convert(file, marked != nullptr ? marked : stated, room);
  if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
    refuse_encoding(text.substr(0, at), "has a zero byte");
  }
  while (text.starts_with("\uFEFF")) {
    text.remove_prefix(3);
  }
  return text.substr(0, text.size() - (text.ends_with('\x1A') ? 1 : 0));  // DOS's end-of-file mark
}

std::string case_folded(std::string_view text) {
  std::string folded;
  icu::StringByteSink<std::string> sink(&folded);
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normaliser = icu::Normalizer2::getNFKCCasefoldInstance(status);
  if (normaliser == nullptr) {
    throw std::bad_alloc();
  }
  normaliser->normalizeUTF8(0, text, sink, nullptr, status);
  return folded;
}

}  // namespace datasets
