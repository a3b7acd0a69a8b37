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
  return stoker::Option::
      text("encoding",
           R"(As iconv names it. "auto" goes by a byte order mark; else it is UTF-8 if it can be, or Windows-1252.)")
          .defaults_to("auto")
          .resumable();
}

}  // namespace datasets
