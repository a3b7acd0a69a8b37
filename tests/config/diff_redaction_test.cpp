#include "config/diff_redaction.hpp"

#include "support/catch.hpp"

namespace stoker::config {
namespace {

std::string diff_of(const std::string& file, const std::string& line) {
  return "diff --git a/" + file + " b/" + file + "\n@@ -0,0 +1 @@\n+" + line + "\n";
}

TEST_CASE("a diff loses its secrets") {
  const auto [file, line] = GENERATE(table<std::string, std::string>({
      {"a.sh", R"(HF_TOKEN=hunter2 python train.py "$@")"},
      {"a.sh", "export DB_PASSWORD=hunter2 # don't commit"},
      {"a.sh", "psql postgres://me:hunter2@$HOST/x"},
      {"a.sh", "train --api-key hunter2"},
      {".env", "DB_PASSWORD=a$hunter2"},
      {"a.yaml", "  password: hunter2"},
      {"a.py", R"(api_key: str = "hunter2")"},
      {"a.py", R"(os.environ.setdefault("HF_TOKEN", "hunter2"))"},
      {"a.py", R"(os.environ["HF_TOKEN"] = 'hunter2')"},
      {"a.py", "# postgres://me:hunter2@db"},
      {"a.py", R"(# don't share: password = "hunter2")"},
      {"a.ipynb", R"(    "api_key = \"hunter2\"\n",)"},
      {"id", "-----BEGIN PRIVATE KEY-----\n+hunter2\n+-----END PRIVATE KEY-----"},
  }));
  CAPTURE(line);
  CHECK(masked_diff(diff_of(file, line), {}).find("hunter2") == std::string::npos);
}

TEST_CASE("a diff keeps its code") {
  const auto [file, line] = GENERATE(table<std::string, std::string>({
      {"a.py", "login(token=os.environ['HF_TOKEN'], password=args.password)"},
      {"a.py", R"(headers = {"Authorization": f"Bearer {token}"})"},
      {"a.py", R"(Tokenizer(pad_token="<pad>", key="image"))"},
      {"a.py", R"(columns = ["password", "username"])"},
      {"a.py", R"(parser.add_argument("--token", help="Your token."))"},
      {"a.sh", "HF_TOKEN=$MY_TOKEN train --max-tokens 512"},
  }));
  CHECK(masked_diff(diff_of(file, line), {}) == diff_of(file, line));
}

}  // namespace
}  // namespace stoker::config
