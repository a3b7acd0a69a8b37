#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace datasets {

struct Labels {
  std::uint64_t count;
  std::function<std::int64_t(std::uint64_t)> at;
  // For messages.
  std::string path;
  std::string option;
  std::function<std::string(std::uint64_t)> name_of = [](std::uint64_t index) {
    return "sample " + std::to_string(index);
  };
  std::string count_option = "classes";
};

// The number of classes: `stated`, or else one more than the highest label; 0 if over a million
// different ones show them to be plain numbers. Throws, naming the sample, if one is out of range.
std::int64_t count_classes(const Labels& labels, std::optional<std::int64_t> stated);

}  // namespace datasets
