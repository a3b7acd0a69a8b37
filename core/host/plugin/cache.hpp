#pragma once

#include <stoker/plugin.h>

#include <map>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::plugin {

// Holds bytes that are built once and mapped by every process. The probe appends entries to one
// piece of shared memory, and passes their index to later processes. So no process waits for
// another's build, and nothing is left on disk to go stale.
class Cache {
 public:
  enum class Role { builder, reader };

  Cache(Role role, const os::Fd& memory, Value index)
      : role_(role), memory_(&memory), index_(std::move(index)) {}

  // Implements stoker_host.cache.
  stoker_status get(const std::string& key, stoker_build_fn build, void* context,
                    std::string_view& bytes, stoker_error* error);

  // Marks the core's own keys. Unlike plugins' keys, they don't differ between configs.
  static constexpr std::string_view core_prefix = "core's ";
  // Returns one of the core's own entries. If the key is missing, stores `bytes` first.
  std::string_view keep(const std::string& key, std::string_view bytes);

  const Value& index() const { return index_; }

 private:
  stoker_status build_entry(const std::string& key, stoker_build_fn build, void* context,
                            stoker_error* error);

  Role role_;
  const os::Fd* memory_;
  Value index_;
  std::map<std::string, os::Mapping> mapped_;
};

}  // namespace stoker::plugin
