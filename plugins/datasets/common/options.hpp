#pragma once

#include <initializer_list>
#include <stoker/cpp/options.hpp>

namespace datasets {

inline stoker::OptionList joined(std::initializer_list<stoker::OptionList> lists) {
  stoker::OptionList all;
  for (const stoker::OptionList& list : lists) {
    all.insert(all.end(), list.begin(), list.end());
  }
  return all;
}

inline stoker::Option encoding_option() {
  return stoker::Option::text("encoding",
                              "The text encoding of a file that has no byte order mark, such as "
                              R"("windows-1252". With "auto", such a file must be UTF-8.)")
      .defaults_to("auto")
      .resumable();
}

}  // namespace datasets
