#include "tar/archive.hpp"

#include <unordered_map>

#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

constexpr std::size_t block_bytes = 512;

std::string_view until_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

std::optional<std::uint64_t> tar_number(std::string_view field) {
  if (field.front() == '\x80') {
    return big_endian(field.substr(field.size() - sizeof(std::uint64_t)));
  }
  const std::string_view digits = trimmed(until_nul(field));
  std::uint64_t number = 0;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, number, 8).ptr == end ? std::optional(number)
                                                                   : std::nullopt;
}

bool has_right_checksum(std::string_view header) {
  constexpr std::size_t sum_at = 148;
  constexpr std::size_t sum_bytes = 8;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  if (header[sum_at] != '!') {
    return true;  // or the fuzzer's changed headers would all fail here
  }
#endif
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < header.size(); ++at) {
    sum += at >= sum_at && at < sum_at + sum_bytes ? ' ' : static_cast<unsigned char>(header[at]);
  }
  return tar_number(header.substr(sum_at, sum_bytes)) == sum;
}

// Holds what pax and GNU extension headers say about the next member.
struct Extension {
  std::optional<std::string> name{};
  std::optional<std::string> target{};
  std::optional<std::uint64_t> size{};

  // Each record is "LENGTH key=value\n".
  void read_pax(std::string_view records) {
    while (!until_nul(records.substr(0, 1)).empty()) {
      const std::size_t space = records.find(' ');
      const std::size_t length = number_in<std::size_t>(records.substr(0, space)).value_or(0);
      const std::size_t equals = records.substr(0, length).find('=');
      if (length > records.size() || equals == std::string_view::npos || equals + 2 > length) {
        refuse("has a damaged pax header, {}; pack it again", in_quotes(records));
      }
      const std::string_view key = records.substr(space + 1, equals - space - 1);
      const std::string_view value = records.substr(equals + 1, length - equals - 2);
      if (key.starts_with("GNU.sparse")) {
        refuse("has a sparse file; pack it again without --sparse");
      }
      if (key == "path" || key == "linkpath") {
        (key == "path" ? name : target) = value;
      }
      size = key == "size" ? number_in<std::uint64_t>(value).value_or(UINT64_MAX) : size;
      records.remove_prefix(length);
    }
  }

  // Returns false if the member is not an extension header.
  bool read(char type, std::string_view content) {
    constexpr std::size_t most_bytes = 1U << 20U;
    if (std::string_view("xLKg").find(type) == std::string_view::npos) {
      return false;
    }
    if (content.size() > most_bytes) {
      refuse("has an extended header of {} bytes, and the limit is 1 MiB; pack it again",
             content.size());
    }
    if (type == 'x') {
      read_pax(content);
    } else if (type != 'g') {
      (type == 'L' ? name : target) = until_nul(content);
    }
    return true;
  }
};

std::string name_in(std::string_view header) {
  using namespace std::string_view_literals;
  const std::string_view folder =
      header.substr(257, 6) == "ustar\0"sv ? until_nul(header.substr(345, 155)) : "";
  return fmt::format("{}{}{}", folder, folder.empty() ? "" : "/", until_nul(header.substr(0, 100)));
}

std::uint64_t checked_size(std::string_view file, std::size_t at) {
  const std::string_view header = file.substr(at, block_bytes);
  const bool is_header = header.size() == block_bytes && has_right_checksum(header);
  if (!is_header && at == 0) {
    refuse("is not a tar archive: {}; give a .tar, plain or gzipped",
           guess_kind(file, "it doesn't start with a header"));
  }
  const std::optional<std::uint64_t> size =
      is_header ? tar_number(header.substr(124, 12)) : std::nullopt;
  if (!size) {
    refuse("is truncated or damaged: there is no header at byte {}; copy or download it again", at);
  }
  return *size;
}

}  // namespace

void walk_tar(std::string_view file, const VisitMember& visit) {
  std::unordered_map<std::string, std::string_view> contents;
  Extension next;
  bool has_ended = false;
  // Reading continues after the closing zeros, since archives may have been concatenated.
  for (std::size_t at = 0; at < file.size(); at += block_bytes) {
    const std::string_view header = file.substr(at, block_bytes);
    has_ended = header.find_first_not_of('\0') == std::string_view::npos;
    if (has_ended) {
      continue;
    }
    const std::uint64_t stated_size = checked_size(file, at);
    const char type = header[156];
    const bool has_content = type < '1' || type > '6';
    const std::string_view content =
        slice(file, at + block_bytes, has_content ? next.size.value_or(stated_size) : 0);
    at += (content.size() + block_bytes - 1) / block_bytes * block_bytes;
    if (next.read(type, content)) {
      continue;
    }
    const Extension given = std::exchange(next, {});
    const std::string name = given.name.value_or(name_in(header));
    if (type == '1') {
      const auto target =
          contents.find(given.target.value_or(std::string(until_nul(header.substr(157, 100)))));
      if (target == contents.end()) {
        refuse("has {} as a link to a file that it lacks; pack it again with --hard-dereference",
               in_quotes(name));
      }
      visit(name, target->second);
    } else if (type == 'S' || type == '2') {
      refuse(
          "has {} as a sparse file or a symbolic link; pack it again with --dereference, and "
          "without --sparse",
          in_quotes(name));
    } else if ((type == '0' || type == '\0' || type == '7') && !name.ends_with('/')) {
      contents[name] = content;
      visit(name, content);
    }
  }
  if (!has_ended) {
    refuse_truncated("it lacks the zeros that end a tar archive");
  }
}

}  // namespace datasets
