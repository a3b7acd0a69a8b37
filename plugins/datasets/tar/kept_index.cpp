#include "tar/kept_index.hpp"

#include <filesystem>
#include <fstream>
#include <random>

#include "common/bytes.hpp"
#include "common/files.hpp"
#include "common/fingerprint.hpp"

namespace datasets {
namespace {

constexpr std::string_view index_label = "stoker tar index ";

std::string checksum_of(std::string_view sections) {
  Fingerprint checksum;
  checksum.add(sections);
  return checksum.text();
}

std::error_code store(const std::string& path, std::string_view header, std::string_view sections) {
  // Runs on several machines may write it at once.
  const std::string draft = fmt::format("{}.{:08x}", path, std::random_device()());
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  std::ofstream file(draft, std::ios::binary);
  file << header << sections;
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (!error) {
    std::filesystem::rename(draft, path, error);
  }
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  return error;
}

}  // namespace

void load_or_build_index(const std::string& path, const std::string& signature,
                         const stoker::Host& host, IndexWriter& writer,
                         const std::function<void()>& build) {
  const std::string start = fmt::format("{}1\n{}", index_label, signature);
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && std::filesystem::file_size(path, ignored) != 0) {
    const MappedFile mapped(path, "index");
    const std::string_view file = mapped.bytes();
    if (!file.starts_with(index_label)) {
      throw stoker::BadInput(path + " is there already, and is no index; name another file",
                             "index");
    }
    const std::string_view sections =
        file.substr(std::min(file.size(), start.size() + checksum_of("").size()));
    if (file.starts_with(start) && file.starts_with(start + checksum_of(sections))) {
      writer.adopt(sections);
      return;
    }
  }
  build();
  const std::string header = start + checksum_of(writer.sections());
  if (const std::error_code error = store(path, header, writer.sections())) {
    host.warn(fmt::format("cannot write {}: {}; the next launch has to scan the shards again", path,
                          error.message()));
  } else {
    host.info(fmt::format("the shards' index is now in {}", path));
  }
}

}  // namespace datasets
