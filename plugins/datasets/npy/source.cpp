#include "npy/source.hpp"

#include <unistd.h>

#include <filesystem>

#include "arrays/npy_format.hpp"
#include "arrays/safetensors.hpp"
#include "arrays/zip.hpp"
#include "common/bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

// A folder's or a member's name may have colons too.
std::string file_path_in(const std::string& written) {
  std::error_code ignored;
  for (std::size_t colon = written.find(':');
       colon != std::string::npos && !std::filesystem::exists(written, ignored);
       colon = written.find(':', colon + 1)) {
    if (std::filesystem::is_regular_file(written.substr(0, colon), ignored)) {
      return written.substr(0, colon);
    }
  }
  return written;
}

std::uint64_t memory_bytes() {
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

}  // namespace

ArraySource::ArraySource(const std::string& written, const std::string& field,
                         const std::string& option, const stoker::Host& host,
                         std::optional<ElementType> raw_type)
    : written_(written),
      file_path_(file_path_in(written)),
      file_(file_path_, option, host, stated_npy_size),
      array_(about(written, option, [&] { return find_array(field, host, raw_type); })),
      exceeds_memory_(array_.elements().size() > memory_bytes() && !array_.is_fortran()) {
  // Pages that the kernel reads ahead would be evicted before they are needed.
  if (exceeds_memory_) {
    file_.mapping().expect_scattered_reads();
  }
}

std::size_t ArraySource::choose(const std::vector<std::string>& names,
                                const std::string& field) const {
  const bool is_named = written_.size() > file_path_.size();
  const std::string wanted = is_named ? written_.substr(file_path_.size() + 1) : field;
  const auto found = std::ranges::find(names, wanted);
  if (found == names.end() && (is_named || names.size() != 1)) {
    refuse("has no array {}, only {}; name one, as in \"{}:NAME\"", in_quotes(wanted),
           names.empty() ? "nothing" : listed(names),
           std::filesystem::path(file_path_).filename().string());
  }
  return found != names.end() ? static_cast<std::size_t>(found - names.begin()) : 0;
}

Array ArraySource::find_in_zip(const std::string& field, const stoker::Host& host) const {
  std::vector<ZipMember> members = parse_zip(file_.bytes());
  std::erase_if(members, [](const ZipMember& member) { return !member.name.ends_with(".npy"); });
  if (members.empty()) {
    refuse(
        "is a zip archive without arrays, as torch.save writes; save them with numpy.savez or "
        "safetensors");
  }
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const ZipMember& member : members) {
    names.push_back(member.name.substr(0, member.name.rfind('.')));
  }
  const ZipMember& member = members[choose(names, field)];
  if (!member.is_deflated) {
    return parse_npy(member.stored);
  }
  return parse_npy(text_of(
      host.cache(fmt::format("unzip {}:{}", file_path_, member.name), [&](stoker::Buffer buffer) {
        const std::string start = inflate_start(member.stored);
        if (member.bytes > stated_npy_size(start).value_or(0)) {
          refuse(
              "is damaged: {} unpacks to {} bytes, and the limit is what a NumPy header in it "
              "states; save it again",
              in_quotes(member.name), member.bytes);
        }
        if (!inflate(member.stored, member.checksum, buffer.resize(member.bytes))) {
          refuse("is damaged: {} can't be unpacked; copy or download it again",
                 in_quotes(member.name));
        }
        host.progress();
      })));
}

Array ArraySource::find_array(const std::string& field, const stoker::Host& host,
                              std::optional<ElementType> raw_type) const {
  const std::string_view file = file_.bytes();
  if (is_zip(file)) {
    return find_in_zip(field, host);
  }
  // A file of raw tokens may happen to begin like a safetensors file.
  if (is_safetensors(file) && (!raw_type || file_path_.ends_with(".safetensors"))) {
    const std::vector<TensorEntry> entries = parse_safetensors(file);
    std::vector<std::string> names(entries.size());
    std::ranges::transform(entries, names.begin(), &TensorEntry::name);
    return entries[choose(names, field)].array();
  }
  if (written_ != file_path_) {
    refuse("names a part of a file that has no parts; remove what follows the colon");
  }
  if (field == "tokens" && !is_npy(file) && !raw_type) {
    refuse(R"(has no header; say what its tokens are, as with dtype = "uint16")");
  }
  if (is_npy(file) || !raw_type) {
    return parse_npy(file);
  }
  if (file.size() % raw_type->bytes() != 0) {
    refuse("has {} bytes, which is no whole number of {}; check `dtype`", file.size(),
           stoker::dtype_text(raw_type->dtype));
  }
  return {*raw_type, {static_cast<std::int64_t>(file.size() / raw_type->bytes())}, false, file};
}

void ArraySource::add_to(Fingerprint& fingerprint) const {
  fingerprint.add_number((array_.is_fortran() ? 2U : 0U) + (array_.type().is_swapped ? 1U : 0U));
  fingerprint.add_sampled(array_.elements(), file_path_);
}

}  // namespace datasets
