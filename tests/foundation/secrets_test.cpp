#include "foundation/base/secrets.hpp"

#include "foundation/base/secret_rules.hpp"
#include "support/catch.hpp"

using namespace stoker;
using Pairs = std::vector<std::pair<std::string, std::string>>;

TEST_CASE("a name says whether its value is a secret") {
  for (const auto& [name, text] : Pairs{{"token", "abc"},
                                        {"hf_token", "x"},
                                        {"use_auth_token", "hf_abc"},
                                        {"my_token", "open-sesame"},
                                        {"apiKey", "abc"},
                                        {"apikey", "abc"},
                                        {"X-Api-Key", "abc"},
                                        {"api_key_2", "abc"},
                                        {"api_keys", "abc"},
                                        {"aws_secret_access_key", "/abc"},
                                        {"aws_access_key_id", "AKIAMADEUPMADEUPMADE"},
                                        {"PGPASSWORD", "postgres"},
                                        {"db_pass", "abc"},
                                        {"ftp_pass", "made!up1"},
                                        {"password_db", "made up"},
                                        {"userpassword", "abc"},
                                        {"SSHPASS", "abc"},
                                        {"id_token", "eyJNYWRlVXBNYWRlVXBNYWRl.abc"},
                                        {"client_secret", "abc"},
                                        {"Authorization", "Basic abc"},
                                        {"key", "AKIAMADEUPMADEUPMADE"},
                                        {"vendor_key", "3f2b8c1e-9d4a-4b7e-8c21-5a6f0e9d7b13"},
                                        {"token_for_reading", "hf_MadeUpMadeUpMadeUpMadeUp"},
                                        {"webhook_url", "https://example.invalid/a"}}) {
    CAPTURE(name, text);
    CHECK(is_secret(name, text));
  }
  for (const auto& [name, text] : Pairs{{"pad_token", "<pad>"},
                                        {"eos_token", "endoftext"},
                                        {"token", "[MASK]"},
                                        {"token", "|"},
                                        {"instance_token", "sks"},
                                        {"vision_token", "<|vision_start|>"},
                                        {"tokens", "train.bin"},
                                        {"special_tokens", "hf_MadeUpMadeUpMadeUpMadeUp"},
                                        {"max_tokens", "2048"},
                                        {"tokenizer", "bert-base-uncased"},
                                        {"token_type", "word"},
                                        {"token_file", "/run/0123456789abcdef"},
                                        {"key", "image"},
                                        {"key", "features1024"},
                                        {"key", "model.layers.10.blocks.11.conv2"},
                                        {"key", "datasets/2024-01-01/train.csv"},
                                        {"label_key", "CIFAR100Labels"},
                                        {"forward_pass", "second"},
                                        {"bypass", "layer1.conv"},
                                        {"session_key", "SessionId"},
                                        {"initializer_token", "sculpture"},
                                        {"lang_token", "deu_Latn"},
                                        {"password_file", "/run/mine"},
                                        {"monkey", "0123456789abcdef"},
                                        {"author", "somebody"},
                                        {"credentials", "account.json"},
                                        {"use_auth_token", "true"},
                                        {"token", "${HF_TOKEN}"}}) {
    CAPTURE(name, text);
    CHECK_FALSE(is_secret(name, text));
  }
}

TEST_CASE("a variable's name says whether it is a secret") {
  CHECK(is_secret_variable("OPENAI_KEY", "abcdef"));
  CHECK(is_secret_variable("VENDOR_KEY", "made-up-1"));
  CHECK(is_secret_variable("MYSQL_PWD", "abcdef"));
  for (const auto& [name, value] : Pairs{{"PWD", "/home/me"},
                                         {"HOME", "/home/me"},
                                         {"SSH_KEY", "/home/me/.ssh/id"},
                                         {"SSH_AUTH_SOCK", "/tmp/ssh-AbCd123456/agent.1"},
                                         {"LAYER_KEY", "hidden_states"},
                                         {"EOS_TOKEN", "<|endoftext|>"},
                                         {"TOKENIZERS_PARALLELISM", "false"},
                                         {"GOOGLE_APPLICATION_CREDENTIALS", "/me/account.json"}}) {
    CAPTURE(name);
    CHECK_FALSE(is_secret_variable(name, value));
  }
}

TEST_CASE("a text's form gives its secrets away") {
  for (const auto& [text, expected] :
       Pairs{{"https://me:pw@host/a", "pw"},
             {"postgresql://me:p/w@host/db", "p/w"},
             {"redis://:p@w@host:6379", "p@w"},
             {"/work/https:/me:pw@host/a", "pw"},
             {"https://ghp_MadeUpMadeUpMadeUpMadeUp@host/a.git", "ghp_MadeUpMadeUpMadeUpMadeUp"},
             {"https://host/a?X-Amz-Date=1&X-Amz-Signature=abc&b=1", "abc"},
             {"https://host/a?sv=1&sig=a%2Fb", "a%2Fb"},
             {"https://host/a?access_token=abc#part", "abc"},
             {"https://host/{0..9}.tar?token=abc", "abc"},
             {"pipe:curl -H 'Authorization: Bearer abc' https://host/a", "abc"},
             {"pipe:curl -H Authorization:Bearer hf_abc123 https://host/a", "hf_abc123"},
             {"pipe:get --password abc --quiet", "abc"},
             {"pipe:curl -s -u me:abc https://host/a", "abc"},
             {"pipe:curl -H 'authorization: bearer abc' https://host/a", "abc"},
             {"sort -u a:b", ""},
             {"host=db password='a b' port=1", "a b"},
             {"AccountName=me;AccountKey=abc==;", "abc=="},
             {R"({"user": "me", "api_key": "abc"})", "abc"},
             {"${HF_TOKEN:-abc}", "abc"},
             {"ssh://git@host/a.git", ""},
             {"abfss://container@account.host/a", ""},
             {"hf://datasets/me/set@main/a", ""},
             {"http://host:8080/a@b", ""},
             {"https://me:${PASSWORD}@host", ""},
             {"https://host/a?key=image&page=2", ""},
             {"export HF_TOKEN=$(cat file) OTHER_TOKEN=$mine", ""},
             {"Your password: is too short", ""},
             {"pad_token=<pad> max_tokens=100000", ""}}) {
    std::string found;
    for (const TextSpan& span : secrets_in(text)) {
      found += span.of(text);
    }
    CAPTURE(text);
    CHECK(found == expected);
  }
}

TEST_CASE("a secret is hidden in its escaped forms too") {
  Secrets secrets;
  secrets.add("made up\\\n1");
  secrets.add("made%40up2");
  std::string text = R"('made up\\\n1' made%20up%5C%0A1 made@up2)";
  secrets.hide_in(text);
  CHECK(text == "'[secret]' [secret] [secret]");
}
