// Gives a config's values without their secrets, in the forms that are stored, shown and compared.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace stoker::config {

class Redactor {
 public:
  // `settings` must outlive the Redactor.
  explicit Redactor(const std::vector<Setting>& settings);

  // A secret becomes a reference to the variable that it came from, or else to a placeholder
  // variable that is named after its key. All other references are escaped.
  Value stored(const Setting& setting);
  // A secret becomes a reference to the user's variable that it came from, or else "[secret]".
  Value shown(const Setting& setting) const;
  // A secret becomes "[secret]", so the result is the same however the secret was given.
  Value comparable(const Setting& setting) const;
  // Masks a value that is not a setting, such as an override's. `key` is the value's name.
  Value masked(const Value& value, const std::string& key) const;

  // Sets the placeholder variables, for child processes that read the stored config.
  void export_placeholders();

  // Each secret has a name that stays the same when the secret is rotated.
  const std::vector<SecretVariable>& secrets() const { return secrets_; }

 private:
  struct Leaf;
  struct Piece;
  using Change = std::function<Value(const Leaf&)>;

  static Value walk(const Value& value, const Leaf& place, const Change& change);
  static Leaf root_of(const Setting& setting);
  static std::vector<TextSpan> evident_spans(const Leaf& leaf);
  std::vector<TextSpan> spans_in(const Leaf& leaf) const;
  std::vector<Piece> variables_in(const Leaf& leaf) const;
  std::vector<Piece> pieces_of(const Leaf& leaf) const;
  Value mask(const Leaf& leaf) const;
  std::string placeholder_for(const Leaf& leaf, const std::string& secret);

  const std::vector<Setting>* settings_;
  std::vector<SecretVariable> variables_ = secret_variables();
  std::vector<SecretVariable> secrets_;
  std::vector<std::string> searched_;                // the secrets that other values may repeat
  std::map<std::string, std::string> placeholders_;  // variable names, by secret
  std::map<std::string, int> uses_of_name_;
};

// Masks the secrets that can be recognised without a config.
Value masked(const Value& value, const std::string& key = "");

// Prepares stored values for a comparison with the current values. A text that differs only in its
// secrets becomes the current text, and any other text is masked. Both tables are by dotted key.
Value ignoring_secrets(const Value& before, const Value& now);

// Returns the secrets of the config and the environment, in the form that SecretMarks takes.
Value secrets_by_name(const Config& config);

// A run stores the results of its plugins' `prepare` with marks in place of secrets, and restores
// them with the current secrets. Both functions take and return texts by table.
Value mark_secrets_in_prepared(const Value& results, const Config& config);
Value restore_secrets_in_prepared(const Value& results, const Config& config);

}  // namespace stoker::config
