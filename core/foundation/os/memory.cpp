#include "foundation/os/memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "foundation/base/units.hpp"
#include "foundation/os/limits.hpp"

namespace stoker::os {

Mapping::Mapping(const Fd& fd, std::uint64_t offset, std::size_t size, Access access,
                 std::string_view what) {
  if (size == 0) {
    return;
  }
  const int protection = access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  void* address =
      ::mmap(nullptr, size, protection, MAP_SHARED, fd.get(), static_cast<off_t>(offset));
  if (address == MAP_FAILED) {
    const int code = errno;
    throw system_failure(fmt::format("map {} bytes for {}", size, what), code);
  }
  if (access == Access::read_write) {
    ::madvise(address, size, MADV_DONTFORK);  // hidden from a plugin's forked child
  }
  data_ = static_cast<std::byte*>(address);
  size_ = size;
}

Mapping::~Mapping() {
  if (data_ != nullptr) {
    ::munmap(data_, size_);
  }
}

void Mapping::populate(std::size_t bytes) {
  // This is MADV_POPULATE_READ, which maps shared memory for writing too. It needs Linux 5.14.
  constexpr int advice = 22;
  if (bytes > populated_) {
    const std::size_t end = round_up(bytes, page_size());
    ::madvise(data_ + populated_, end - populated_, advice);
    populated_ = end;
  }
}

void Mapping::make_private(std::size_t kept_bytes) {
  void* copy = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED || ::mremap(std::memcpy(copy, data_, kept_bytes), size_, size_,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED) {
    const int code = errno;
    throw system_failure(fmt::format("copy {} bytes of shared memory", kept_bytes), code);
  }
}

Fd make_shared_memory(const char* label) {
  Fd memory(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throw system_failure("create shared memory", errno);
  }
  return memory;
}

std::uint64_t shared_memory_size(const Fd& memory) {
  struct stat status {};
  if (::fstat(memory.get(), &status) != 0) {
    throw system_failure("measure shared memory", errno);
  }
  return static_cast<std::uint64_t>(status.st_size);
}

void grow_shared_memory(const Fd& memory, std::uint64_t size, std::string_view what) {
  constexpr std::uint64_t worth_checking = 16U << 20U;
  const std::uint64_t present = shared_memory_size(memory);
  if (size <= present) {
    return;
  }
  // Past a cgroup's limit, fallocate wakes the OOM killer instead of failing.
  if (size - present >= worth_checking) {
    require_memory(size - present, what);
  }
  if (TEMP_FAILURE_RETRY(::fallocate(memory.get(), 0, static_cast<off_t>(present),
                                     static_cast<off_t>(size - present))) != 0) {
    const int code = errno == ENOSPC ? ENOMEM : errno;
    throw system_failure(fmt::format("allocate {} bytes of shared memory for {}", size, what),
                         code);
  }
}

void require_memory(std::uint64_t bytes, std::string_view what) {
  const MemoryRoom room = available_memory();
  if (bytes > room.bytes) {
    throw bad_input(fmt::format("{} needs {} bytes ({}) of memory, but {} leaves only {}", what,
                                bytes, rough_size(bytes), room.limited_by, rough_size(room.bytes)));
  }
}

std::uint64_t page_size() { return static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace stoker::os
