// Writers of the formats that the datasets read, for property tests.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace files {

using Members = std::vector<std::pair<std::string, std::string>>;

inline std::string little(std::uint64_t number, std::size_t bytes) {
  std::string text;
  for (; text.size() < bytes; number >>= 8U) {
    text += static_cast<char>(number & 0xFFU);
  }
  return text;
}

inline std::string npy(const std::string& type, bool is_fortran, const std::string& shape,
                       const std::string& elements) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                  is_fortran ? "True" : "False", shape);
  return "\x93NUMPY" + little(1, 2) + little(header.size(), 2) + header + elements;
}

inline std::string zip(const Members& members) {
  std::string file;
  std::string directory;
  for (const auto& [name, content] : members) {
    const std::string common = little(0, 14) + little(content.size(), 4) +
                               little(content.size(), 4) + little(name.size(), 2) + little(0, 2);
    directory += fmt::format("PK\x01\x02{}{}{}{}{}", little(0, 2), common, little(0, 10),
                             little(file.size(), 4), name);
    file += fmt::format("PK\x03\x04{}{}{}", common, name, content);
  }
  return file + directory + "PK\x05\x06" + little(0, 8) + little(directory.size(), 4) +
         little(file.size(), 4) + little(0, 2);
}

inline std::string safetensors(const Members& members) {
  std::string header = R"({"__metadata__": {"shape": "none"})";
  std::string elements;
  for (const auto& [name, content] : members) {
    header += fmt::format(R"(, "{}": {{"dtype": "U8", "shape": [{}], "data_offsets": [{}, {}]}})",
                          name, content.size(), elements.size(), elements.size() + content.size());
    elements += content;
  }
  return little(header.size() + 1, 8) + header + "}" + elements;
}

inline std::string tar_member(const std::string& name, char type, const std::string& content) {
  std::string header = name;
  header.resize(124);
  header += fmt::format("{:011o} {:20}{}", content.size(), "", type);
  header.resize(512);
  unsigned sum = 0;
  for (const char byte : header) {
    sum += static_cast<unsigned char>(byte);
  }
  return header.replace(148, 7, fmt::format("{:07o}", sum)) + content +
         std::string(-content.size() % 512, '\0');
}

// With each name in a pax header.
inline std::string tar(const Members& members) {
  std::string file;
  for (const auto& [name, content] : members) {
    file += tar_member("pax", 'x', fmt::format("{:04} path={}\n", name.size() + 11, name)) +
            tar_member("short", '0', content);
  }
  return file + std::string(1024, '\0');
}

inline std::string exif(std::uint64_t orientation) {
  return "II" + little(42, 2) + little(8, 4) + little(1, 2) + little(0x0112, 2) + little(3, 2) +
         little(1, 4) + little(orientation, 4);
}

}  // namespace files
