#include "common/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "common/bytes.hpp"

namespace datasets {
namespace {

[[noreturn]] void cannot_read(const std::string& path, int code, const std::string& option) {
  const std::string text =
      fmt::format("cannot read {}: {}", path, std::generic_category().message(code));
  // These errors are the machine's fault, and no reason to skip a sample.
  if (code == EMFILE || code == ENFILE || code == ENOMEM || code == ESTALE) {
    throw stoker::Retry(text);
  }
  throw stoker::BadInput(text + "; check the path", option);
}

}  // namespace

OpenFile::OpenFile(const std::string& path, const std::string& option)
    : path_(path), fd_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (fd_ < 0) {
    cannot_read(path, errno, option);
  }
  struct stat status {};
  if (::fstat(fd_, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
    ::close(fd_);
    throw stoker::BadInput(
        path + (S_ISREG(status.st_mode) ? " is empty; copy or download it again"
                                        : " is a folder, or no ordinary file; give a file's path"),
        option);
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  modified_ns_ = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

OpenFile::~OpenFile() { ::close(fd_); }

std::string_view OpenFile::read(std::uint64_t first, std::uint64_t bytes, std::string& room) const {
  room.resize(std::max<std::size_t>(room.size(), bytes));
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t got =
        ::pread(fd_, room.data() + done, bytes - done, static_cast<off_t>(first + done));
    if (got == 0) {
      refuse("{} has become shorter during the run; put it back", path_);
    }
    if (got < 0 && errno != EINTR) {
      cannot_read(path_, errno, "");
    }
    done += static_cast<std::uint64_t>(std::max<ssize_t>(got, 0));
  }
  return {room.data(), bytes};
}

MappedFile::MappedFile(const std::string& path, const std::string& option) {
  const OpenFile file(path, option);
  const std::size_t size = file.size();
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.fd(), 0);
  if (address == MAP_FAILED) {
    cannot_read(path, errno, option);
  }
  mapping_.reset(address, [size](void* mapped) { ::munmap(mapped, size); });
  bytes_ = {static_cast<const char*>(address), size};
}

void MappedFile::expect_scattered_reads() const {
  ::madvise(mapping_.get(), bytes_.size(), MADV_RANDOM);
}

void request_pages(std::string_view part) {
  static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(part.data()) % page;
  ::madvise(const_cast<char*>(part.data() - before), before + part.size(), MADV_WILLNEED);
}

}  // namespace datasets
