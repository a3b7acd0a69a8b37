#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Dwfl;

namespace stoker::examiner {

// Another process's libraries, as elfutils reads them.
class Symbols {
 public:
  explicit Symbols(pid_t pid);

  // The thread must be stopped by ptrace.
  std::vector<std::uintptr_t> unwind(pid_t thread) const;

  // Returns the file name of the library that holds the address, or "".
  std::string_view library_at(std::uintptr_t address) const;

  // Returns "Reader::read(int) at reader.cpp:12 (reader.so)", or as much of that as is known.
  const std::string& describe(std::uintptr_t address);

 private:
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::map<std::uintptr_t, std::string> described_;
};

}  // namespace stoker::examiner
