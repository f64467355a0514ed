// A read-only view of a JSON file. simdjson does the parsing, since a fleet's reports come to gigabytes.
#pragma once

#include <simdjson.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/base/files.hpp"

namespace gpuvet {

/// Whatever is missing or of another type throws UsageError, which names the field.
class StoredValue {
 public:
  StoredValue(simdjson::dom::element element, std::string_view name) : element_{element}, name_{name} {}

  /// Null counts as absent. `key` must outlive the result.
  [[nodiscard]] std::optional<StoredValue> find(std::string_view key) const;
  [[nodiscard]] StoredValue at(std::string_view key) const;
  /// Whether the key is there, even as null.
  [[nodiscard]] bool has(std::string_view key) const { return element_[key].error() == simdjson::SUCCESS; }

  /// For a file that people edit, where a misspelt or repeated key must not go unnoticed.
  void allow_only(const std::vector<std::string_view>& keys) const;

  [[nodiscard]] std::string text() const { return std::string{as<std::string_view>("text")}; }
  [[nodiscard]] double number() const { return as<double>("a number"); }
  [[nodiscard]] std::uint64_t count() const { return as<std::uint64_t>("a whole number"); }
  [[nodiscard]] bool is_true() const { return as<bool>("true or false"); }
  [[nodiscard]] std::vector<StoredValue> entries() const;

  /// These four give an empty value or 0 for a field that is absent.
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] double number(std::string_view key) const;
  [[nodiscard]] std::uint64_t count(std::string_view key) const;
  [[nodiscard]] std::vector<StoredValue> entries(std::string_view key) const;

 private:
  template <typename Value>
  [[nodiscard]] Value as(const char* kind) const {
    Value value{};
    if (element_.get(value) != simdjson::SUCCESS) refuse(kind);
    return value;
  }
  [[noreturn]] void refuse(const char* kind) const;

  simdjson::dom::element element_;
  std::string_view name_;
};

/// Valid until this thread's next call. Throws UsageError, with the cause but not the path.
StoredValue read_json(const fs::path& file, std::size_t largest_mib = 256);

}  // namespace gpuvet
