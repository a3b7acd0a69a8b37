#include "host/plugin/fingerprint.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <vector>

#include "foundation/base/checksum.hpp"
#include "foundation/os/files.hpp"
#include "host/plugin/services.hpp"

namespace stoker::plugin {
namespace {

constexpr std::string_view part_marker = " +stoker.";
constexpr std::string_view times_prefix = "modified-";

// In the result, the plugin's own text has the name "".
std::multimap<std::string_view, std::string_view> parts_of(std::string_view text) {
  std::multimap<std::string_view, std::string_view> parts;
  std::size_t end = text.find(part_marker);
  if (end != 0 && !text.empty()) {
    parts.emplace("", text.substr(0, end));
  }
  while (end != std::string_view::npos) {
    text.remove_prefix(end + part_marker.size());
    end = text.find(part_marker);
    const std::string_view part = text.substr(0, end);
    parts.emplace(part.substr(0, part.find('=')), part.substr(part.find('=') + 1));
  }
  return parts;
}

std::string time_text(const statx_timestamp& time) {
  return fmt::format("{}.{} ", time.tv_sec, time.tv_nsec);
}

std::string checksum_of_files(const std::vector<os::Path>& paths,
                              ipc::ThreadStatus& thread_status) {
  constexpr std::size_t piece_bytes = 1U << 20U;
  RunningChecksum sum;
  for (const os::Path& path : paths) {
    const os::File file(path, O_RDONLY);
    for (std::string piece; file.read_more(piece, piece_bytes); piece.clear()) {
      sum.add(piece);
      thread_status.advance();
    }
  }
  return sum.text();
}

std::string part_for_files(const std::vector<os::Path>& paths, Services& services) {
  // Reading more than this would hold up every launch.
  constexpr std::uint64_t most_read_bytes = std::uint64_t{4} << 30U;
  std::string names;
  std::string identities;
  std::string times;
  std::uint64_t bytes = 0;
  for (const os::Path& path : paths) {
    struct statx facts {};
    if (::statx(AT_FDCWD, path.c_str(), 0, STATX_BASIC_STATS | STATX_BTIME, &facts) != 0) {
      return "";  // The sample that needs the file will report it.
    }
    names += path.filename().string() + '/';
    identities += fmt::format("{} {}", facts.stx_ino, time_text(facts.stx_btime));
    times += fmt::format("{} {}", facts.stx_size, time_text(facts.stx_mtime));
    bytes += facts.stx_size;
  }
  if (bytes > most_read_bytes) {
    // A copy has another inode, so its part has another name, and the times aren't compared.
    return fingerprint_part(std::string(times_prefix) + checksum(identities), checksum(times));
  }
  // A loader takes the probe's checksum if the files are untouched.
  const std::string key = "files " + checksum(names + identities + times);
  const bool is_known = services.cache.index().has(std::string(Cache::core_prefix) + key);
  return fingerprint_part(
      "files-" + checksum(names),
      services.cache.keep(key, is_known ? "" : checksum_of_files(paths, *services.thread_status)));
}

}  // namespace

std::string fingerprint_part(std::string_view name, std::string_view value) {
  return fmt::format("{}{}={}", part_marker, name, value);
}

std::string without_parts(std::string_view fingerprint) {
  return std::string(fingerprint.substr(0, fingerprint.find(part_marker)));
}

std::string with_files_summed(std::string_view fingerprint, Services& services) {
  std::string text;
  std::vector<os::Path> paths;
  for (const auto& [name, value] : parts_of(fingerprint)) {
    if (name != "file") {
      text += name.empty() ? std::string(value) : fingerprint_part(name, value);
    } else if (paths.empty() || paths.back() != value) {
      paths.emplace_back(value);
    }
  }
  return paths.empty() ? text : text + part_for_files(paths, services);
}

bool fingerprints_agree(std::string_view before, std::string_view now, bool ignores_times) {
  const auto earlier = parts_of(before);
  return std::ranges::all_of(parts_of(now), [&](const auto& part) {
    const auto found = earlier.find(part.first);
    return found == earlier.end() || found->second == part.second ||
           (ignores_times && part.first.starts_with(times_prefix));
  });
}

}  // namespace stoker::plugin
