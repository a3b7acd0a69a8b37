#include "supervisor/examiner/symbols.hpp"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>

namespace stoker::examiner {
namespace {

constexpr Dwfl_Callbacks library_finders{dwfl_linux_proc_find_elf, dwfl_standard_find_debuginfo,
                                         nullptr, nullptr};

// "with<Instance<Model>>(void*)" becomes "with<>(void*)".
std::string without_template_arguments(std::string_view name) {
  std::string shortened;
  int depth = 0;
  for (const char letter : name) {
    depth -= letter == '>' && depth > 0 ? 1 : 0;
    if (depth == 0) {
      shortened += letter;
    }
    depth +=
        letter == '<' && !shortened.ends_with("operator<") && !shortened.ends_with("operator<<")
            ? 1
            : 0;
  }
  return shortened;
}

std::string demangled(std::string_view symbol) {
  constexpr std::size_t longest = 120;
  std::string name(symbol.substr(0, symbol.find('@')));
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  name = plain ? plain.get() : name;
  name = name.size() > longest ? without_template_arguments(name) : name;
  return name.size() > longest ? name.substr(0, longest) + "..." : name;
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string look_up(Dwfl* session, Dwarf_Addr address) {
  Dwfl_Module* library = ::dwfl_addrmodule(session, address);
  if (library == nullptr) {
    return fmt::format("{:#x}", address);
  }
  Dwarf_Addr start = 0;
  const char* path =
      ::dwfl_module_info(library, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  const char* symbol = ::dwfl_module_addrname(library, address);
  std::string text = symbol != nullptr ? demangled(symbol) : "?";
  int number = 0;
  Dwfl_Line* line = ::dwfl_module_getsrc(library, address);
  if (const char* file = line != nullptr
                             ? ::dwfl_lineinfo(line, nullptr, &number, nullptr, nullptr, nullptr)
                             : nullptr) {
    return fmt::format("{} at {}:{} ({})", text, last_part(file), number, last_part(path));
  }
  // The offset is what addr2line needs, given a copy with debug information.
  return fmt::format("{} ({}+{:#x})", text, last_part(path), address - start);
}

}  // namespace

Symbols::Symbols(pid_t pid) : session_(::dwfl_begin(&library_finders), ::dwfl_end) {
  // If one of these calls fails, addresses are merely shown without symbols.
  ::dwfl_linux_proc_report(session_.get(), pid);
  ::dwfl_report_end(session_.get(), nullptr, nullptr);
  ::dwfl_linux_proc_attach(session_.get(), pid, true);
}

std::vector<std::uintptr_t> Symbols::unwind(pid_t thread) const {
  std::vector<std::uintptr_t> addresses;
  const auto on_frame = [](Dwfl_Frame* frame, void* list) -> int {
    constexpr std::size_t deepest = 256;
    auto& found = *static_cast<std::vector<std::uintptr_t>*>(list);
    Dwarf_Addr address = 0;
    bool is_interrupted = false;
    if (found.size() == deepest || !::dwfl_frame_pc(frame, &address, &is_interrupted)) {
      return DWARF_CB_ABORT;
    }
    found.push_back(address - (is_interrupted ? 0 : 1));
    return DWARF_CB_OK;
  };
  ::dwfl_getthread_frames(session_.get(), thread, on_frame, &addresses);
  return addresses;
}

std::string_view Symbols::library_at(std::uintptr_t address) const {
  const char* path = ::dwfl_module_info(::dwfl_addrmodule(session_.get(), address), nullptr,
                                        nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  return path != nullptr ? last_part(path) : "";
}

const std::string& Symbols::describe(std::uintptr_t address) {
  const auto [entry, is_new] = described_.try_emplace(address);
  if (is_new) {
    entry->second = look_up(session_.get(), address);
  }
  return entry->second;
}

}  // namespace stoker::examiner
