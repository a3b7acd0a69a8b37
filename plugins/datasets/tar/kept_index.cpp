#include "tar/kept_index.hpp"

#include <filesystem>
#include <fstream>
#include <random>

#include "common/bytes.hpp"
#include "common/fingerprint.hpp"

namespace datasets {
namespace {

constexpr std::string_view index_label = "stoker tar index ";

}  // namespace

KeptIndex::KeptIndex(std::string path, const std::string& signature)
    : path_(std::move(path)), start_(fmt::format("{}1\n{}", index_label, signature)) {
  std::error_code ignored;
  if (std::filesystem::exists(path_, ignored) && std::filesystem::file_size(path_, ignored) != 0) {
    file_ = MappedFile(path_, "index");
    if (!file_.bytes().starts_with(index_label)) {
      throw stoker::BadInput(path_ + " is there already, and is no index; name another file",
                             "index");
    }
  }
}

std::string KeptIndex::header_for(std::string_view sections) const {
  Fingerprint checksum;
  checksum.add(sections);
  return start_ + checksum.text();
}

std::optional<std::string_view> KeptIndex::sections() const {
  const std::string_view file = file_.bytes();
  const std::string_view rest = file.substr(std::min(file.size(), header_for("").size()));
  return file.starts_with(start_) && file.starts_with(header_for(rest)) ? std::optional(rest)
                                                                        : std::nullopt;
}

std::string KeptIndex::store(std::string_view sections) const {
  // Runs on several machines may write it at once.
  const std::string draft = fmt::format("{}.{:08x}", path_, std::random_device()());
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), error);
  std::ofstream file(draft, std::ios::binary);
  file << header_for(sections) << sections;
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (!error) {
    std::filesystem::rename(draft, path_, error);
  }
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  return error ? error.message() : "";
}

}  // namespace datasets
