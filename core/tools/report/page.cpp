#include "tools/report/page.hpp"

#include <fmt/core.h>

#include "foundation/base/failure.hpp"
#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): the assembler decides their length.
extern "C" const char report_styles[], report_body[], report_library[], report_scripts[];
// NOLINTEND(modernize-avoid-c-arrays)

namespace stoker::report {

void require_charts() {
  if (*report_library == '\0') {
    throw bad_input(
        "this Stoker was built without the chart library; install dygraphs (libjs-dygraphs), and "
        "build it again");
  }
}

std::string page_for(const Value& data) {
  const std::string_view library = report_library;
  return fmt::format(R"({}<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Stoker report</title>
<style>{}</style>
</head>
<body>
{}<script type="application/json" id="data">{}</script>
<script>{}</script>
<script>{}</script>
</body>
</html>
)",
                     page_start, &report_styles[0], &report_body[0],
                     join(split(to_json(data), '<'), "\\u003c"),
                     library.substr(0, library.rfind("//# sourceMappingURL")), &report_scripts[0]);
}

}  // namespace stoker::report
