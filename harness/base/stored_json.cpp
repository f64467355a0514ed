#include "harness/base/stored_json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t deepest_json = 32;

}  // namespace

void StoredValue::refuse(const char* kind) const {
  throw UsageError{fmt::format("'{}' is not {}", name_, kind)};
}

std::optional<StoredValue> StoredValue::find(std::string_view key) const {
  simdjson::dom::element field;
  if (as<simdjson::dom::object>("an object")[key].get(field) != simdjson::SUCCESS || field.is_null())
    return std::nullopt;
  return StoredValue{field, key};
}

StoredValue StoredValue::at(std::string_view key) const {
  const auto field = find(key);
  if (!field) throw UsageError{fmt::format("the field '{}' is missing", key)};
  return *field;
}

void StoredValue::allow_only(const std::vector<std::string_view>& keys) const {
  std::set<std::string_view> seen;
  for (const auto field : as<simdjson::dom::object>("an object")) {
    if (std::ranges::count(keys, field.key) == 0)
      throw UsageError{fmt::format("the key '{:.60}' is unknown; the keys, in lower case, are {}", field.key,
                                   fmt::join(keys, ", "))};
    if (!seen.insert(field.key).second) throw UsageError{fmt::format("'{}' is given twice", field.key)};
  }
}

std::vector<StoredValue> StoredValue::entries() const {
  std::vector<StoredValue> values;
  for (const auto entry : as<simdjson::dom::array>("a list")) values.emplace_back(entry, name_);
  return values;
}

std::string StoredValue::text(std::string_view key) const {
  const auto field = find(key);
  return field ? field->text() : "";
}

double StoredValue::number(std::string_view key) const {
  const auto field = find(key);
  return field ? field->number() : 0;
}

std::uint64_t StoredValue::count(std::string_view key) const {
  const auto field = find(key);
  return field ? field->count() : 0;
}

std::vector<StoredValue> StoredValue::entries(std::string_view key) const {
  const auto field = find(key);
  return field ? field->entries() : std::vector<StoredValue>{};
}

StoredValue read_json(const fs::path& file, std::size_t largest_mib) {
  const std::size_t largest_json = largest_mib << 20U;
  const auto bytes = read_file(file, largest_json + 1);
  if (!bytes) throw UsageError{"it cannot be read"};
  if (bytes->size() > largest_json) throw UsageError{fmt::format("it is larger than {} MiB", largest_mib)};
  const auto text = without_bom(*bytes);

  thread_local simdjson::dom::parser parser;
  simdjson::dom::element root;
  auto error = parser.allocate(std::max(parser.capacity(), text.size()), deepest_json);
  if (error == simdjson::SUCCESS) error = parser.parse(text.data(), text.size()).get(root);
  if (error == simdjson::SUCCESS) return {root, "the file"};
  if (error == simdjson::DEPTH_ERROR)
    throw UsageError{fmt::format("it is nested more than {} deep", deepest_json)};
  if (text.starts_with("\x1f\x8b")) throw UsageError{"it is compressed with gzip; unpack it first"};
  if (is_binary_or_utf16(text.substr(0, 4))) throw UsageError{"it is binary or UTF-16; save it as UTF-8"};
  const auto inner = trim(text);
  if (inner.empty() ||
      (inner.starts_with('{') && std::ranges::count(inner, '{') > std::ranges::count(inner, '}')))
    throw UsageError{"it is cut short"};
  throw UsageError{fmt::format("it is not JSON in UTF-8: {}", simdjson::error_message(error))};
}

}  // namespace gpuvet
