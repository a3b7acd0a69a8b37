// These limits bound the time and memory that checking a config takes. docs/config.md lists them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/node.hpp"

namespace stoker::config {

struct Limit {
  std::size_t most;
  std::string_view what;
  std::string_view cure;
};

namespace limits {

inline constexpr std::string_view use_a_file = "keep data in a file of its own, and give its path";
inline constexpr std::string_view extend_less = "extend fewer or smaller files";
inline constexpr std::string_view refer_less = "use fewer references, or shorter values";

inline constexpr Limit bytes{1U << 20U, "bytes", use_a_file};
inline constexpr Limit values{100'000, "values", use_a_file};
inline constexpr Limit keys{25'000, "keys", use_a_file};
inline constexpr Limit depth{64, "levels of keys and lists", "nest them less deeply"};
inline constexpr Limit tables{1000, "sets, transforms, hooks and other sections", "use fewer"};
inline constexpr Limit overrides{1000, "overrides", "write them in a file"};

inline constexpr Limit layers{256, "layers", extend_less};
inline constexpr Limit merged_values{500'000, "values in all of its layers", extend_less};
inline constexpr Limit merged_bytes{16U << 20U, "bytes in all of its layers", extend_less};

inline constexpr Limit references{10'000, "references to expand", refer_less};
inline constexpr Limit reference_chain{64, "references in a chain", refer_less};
inline constexpr Limit expanded_values{200'000, "values with its references expanded", refer_less};
inline constexpr Limit expanded_bytes{2U << 20U, "bytes with its references expanded", refer_less};

inline constexpr std::string_view sweep_less = "sweep fewer keys, or over smaller values";
inline constexpr Limit swept_keys{100, "keys in sweep.values", sweep_less};
inline constexpr Limit swept_values{500'000, "swept values in all of its trials", sweep_less};
inline constexpr Limit swept_bytes{16U << 20U, "swept bytes in all of its trials", sweep_less};

}  // namespace limits

// The require_ functions throw an error that names `place`, the limit and the cure.
void require_within(const Limit& limit, std::size_t amount, std::string_view place);
void require_overrides_within_limits(const std::vector<std::string>& overrides);

struct Extent {
  std::size_t values = 0;
  std::size_t keys = 0;
  std::size_t bytes = 0;
};
Extent require_within_limits(const Node& tree, std::string_view place);

// Call this before parsing, since toml++ overflows the stack on a key with very many parts, and
// takes quadratic time for many tables.
void require_toml_within_limits(std::string_view text, std::string_view place);
bool is_toml_within_limits(std::string_view text);

}  // namespace stoker::config
