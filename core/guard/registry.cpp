#include "guard/registry.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "guard/guard.hpp"
#include "guard/state.hpp"

namespace stoker::guard {

// Unlike dladdr, _dl_find_object doesn't wait for a thread that is loading a library. It came with
// glibc 2.35, and is declared here so that a package for older systems uses it where it can.
struct FoundObject {
  std::array<std::uint64_t, 3> before;
  const link_map* object;
  std::array<std::uint64_t, 12> after;
};
[[gnu::weak]] int find_object(const void* address, FoundObject* found) __asm__("_dl_find_object");

namespace {

struct Library {
  std::array<char, 512> path;
  std::array<struct sigaction, NSIG> actions;
  std::array<std::uint8_t, NSIG> reported;  // a bit for each kind of notice
};

// When this array is full, further libraries share the last entry.
std::array<Library, most_libraries> libraries;
std::size_t library_count = 0;
std::array<Handler, NSIG> latest;
std::atomic_flag locked;

// A spin lock that blocks signals, so that a handler never waits for its own thread.
class Lock {
 public:
  Lock() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &mask_);
    while (locked.test_and_set(std::memory_order_acquire)) {
      ::sched_yield();
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    locked.clear(std::memory_order_release);
    ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_{};
};

Library& entry_of(const char* path) {
  return *std::find_if(libraries.begin(), libraries.end() - 1,
                       [&](const Library& each) { return each.path.data() == path; });
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

const link_map* object_at(const void* address) {
  if (find_object != nullptr) {
    FoundObject found{};
    return find_object(address, &found) == 0 ? found.object : nullptr;
  }
  Dl_info unused{};
  void* object = nullptr;
  ::dladdr1(address, &unused, &object, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(object);
}

const char* path_at(const void* address) {
  const link_map* object = object_at(address);
  if (object == nullptr) {
    return "code without a file";
  }
  return *object->l_name != '\0' ? object->l_name : program_itself;
}

}  // namespace

const char* library_at(const void* address) {
  const char* path = path_at(address);
  constexpr std::size_t longest = sizeof(Library::path) - 1;
  path += std::strlen(path) - std::min(std::strlen(path), longest);

  const Lock lock;
  for (const Library& known : std::span(libraries.data(), library_count)) {
    if (std::strcmp(known.path.data(), path) == 0) {
      return known.path.data();
    }
  }
  if (library_count < most_libraries) {
    std::memcpy(libraries[library_count++].path.data(), path, std::strlen(path));
  }
  return libraries[library_count - 1].path.data();
}

struct sigaction disposition(const char* library, int signal) {
  const Lock lock;
  return entry_of(library).actions[static_cast<std::size_t>(signal)];
}

void set_disposition(const char* library, int signal, const struct sigaction& action) {
  const Lock lock;
  entry_of(library).actions[static_cast<std::size_t>(signal)] = action;
  latest[static_cast<std::size_t>(signal)] = {library, action};
}

Handler latest_handler(int signal) {
  const Lock lock;
  return latest[static_cast<std::size_t>(signal)];
}

void unlock_registry() { locked.clear(); }

void report_once(const Notice& notice) {
  const auto bit = static_cast<std::uint8_t>(1U << static_cast<unsigned>(notice.kind));
  {
    const Lock lock;
    std::uint8_t& reported =
        entry_of(notice.library).reported[static_cast<std::size_t>(notice.signal)];
    if ((reported & bit) != 0) {
      return;
    }
    reported |= bit;
  }
  state.core.on_notice(notice);
}

std::size_t handlers_of(int signal, std::span<Handler, most_libraries> handlers) {
  std::size_t count = 0;
  const Lock lock;
  for (const Library& library : std::span(libraries.data(), library_count)) {
    if (const auto& action = library.actions[static_cast<std::size_t>(signal)];
        is_function(action)) {
      handlers[count++] = {library.path.data(), action};
    }
  }
  std::sort(handlers.data(), handlers.data() + count, [](const Handler& a, const Handler& b) {
    const int by_name = std::strcmp(file_name(a.library), file_name(b.library));
    return (by_name != 0 ? by_name : std::strcmp(a.library, b.library)) < 0;
  });
  return count;
}

}  // namespace stoker::guard
