#include "harness/model/snapshot.hpp"
#include "harness/base/text.hpp"

#include <fmt/format.h>

#include <map>

namespace gpuvet {
namespace {

const std::map<std::string, int> results_by_word{{"unsupported", Reading::not_supported},
                                                 {"not permitted", Reading::no_permission},
                                                 {"not in this source", Reading::not_in_source}};

}  // namespace

void to_json(Message& json, const Reading& reading) {
  const int result = reading.result == Reading::function_not_found ? Reading::not_supported : reading.result;
  const auto* word = find_by(results_by_word, result, [](const auto& entry) { return entry.second; });
  if (reading.is_known()) {
    json = reading.value;
  } else {
    json = word != nullptr ? Message(word->first) : Message{{"error", result}};
  }
}

void from_json(const Message& json, Reading& reading) {
  if (json.is_number() && json >= 0) {
    reading = Reading::of(json);
  } else if (json.is_string()) {
    reading = {results_by_word.at(json)};
  } else {
    reading = {json.at("error").get<int>()};
  }
}

void to_json(Message& json, const Health& health) {
  for (const auto& [name, member] : health_fields) json[std::string{name}] = health.*member;
}

void from_json(const Message& json, Health& health) {
  for (const auto& [name, member] : health_fields) health.*member = json.value(std::string{name}, Reading{});
}

std::string canonical_pci(const std::string& address) {
  std::string text = to_lower(address);
  while (text.starts_with('0') && text.find(':') > 4) text.erase(0, 1);
  return text;
}

std::string cluster_uuid(std::string digits) {
  std::erase(digits, '-');
  if (digits.size() != 32 || digits == std::string(32, '0')) return {};
  for (const std::size_t place : {20U, 16U, 12U, 8U}) digits.insert(place, "-");
  return to_lower(digits);
}

std::string describe_nvml_result(int result) {
  static const std::map<int, const char*> meanings{
      {2, "invalid argument"},
      {3, "not supported"},
      {4, "no permission"},
      {6, "not found"},
      {9, "driver not loaded"},
      {10, "timeout"},
      {13, "function absent"},
      {15, "GPU is lost"},
      {16, "reset required"},
      {17, "blocked by the operating system"},
      {18, "library and kernel module differ"},
      {999, "unknown error"},
  };
  const auto meaning = meanings.find(result);
  if (meaning == meanings.end()) return fmt::format("NVML error {}", result);
  return fmt::format("NVML error {} ({})", result, meaning->second);
}

std::string describe(const GpuProcess& holder) { return fmt::format("{} (PID {})", holder.name, holder.pid); }

}  // namespace gpuvet
