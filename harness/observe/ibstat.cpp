#include "harness/observe/ibstat.hpp"

#include "harness/base/hostlist.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

std::string guid_unless_zero(const std::string& text) {
  return text.find_first_not_of("0x") == std::string::npos ? "" : to_lower(text);
}

void take_port_field(const std::string& key, const std::string& value, Adapter& port) {
  if (key == "state") {
    const auto state = to_lower(value) == "initializing" ? "init" : to_lower(value);
    if (has(std::array<std::string_view, 4>{"active", "down", "init", "armed"}, state)) port.state = state;
  }
  if (key == "physical state") port.physical_state = value;
  if (key == "rate") port.gbps = std::max(parse_decimal(split(value, ' ').front()).value_or(0), 0.0);
  if (key == "link layer")
    port.link_layer = to_lower(value) == "ethernet" ? link_layers::ethernet : link_layers::infiniband;
  // A port keeps the LID that a subnet manager once gave it.
  const auto lid = key == "base lid" ? parse_integer<int>(value).value_or(0) : 0;
  port.was_used = port.was_used || (lid > 0 && lid < 0xffff) || to_lower(value) == "linkup";
}

}  // namespace

std::optional<IbstatLine> ibstat_line(std::string_view line) {
  static const Pattern heading{R"(^(.*?)\b(?:(CA) '([\w.-]+)'|(Port) (\d+):)\s*$)"};
  static const Pattern field{
      R"(^(.*?)\b(CA type|Number of ports|(?:Firmware|Hardware) version|(?:Node|System image|Port) GUID|)"
      R"((?:Physical )?state|Rate|(?:Base|SM) lid|LMC|Capability mask|Link layer):\s*(.*?)\s*$)"};
  IbstatLine found;
  if (field.in(line, &found.prefix, &found.key, &found.value)) {
    found.key = to_lower(found.key);
    return found;
  }
  std::string port_key;
  std::string number;
  if (!heading.in(line, &found.prefix, &found.key, &found.value, &port_key, &number)) return std::nullopt;
  found.key = to_lower(found.key + port_key);
  found.value += number;
  return found;
}

Dump parse_ibstat(const std::string& text) {
  Dump dump{.format = Dump::Format::ibstat};
  auto& ports = dump.snapshot.network.adapters;
  std::vector<std::string> names;
  Adapter device;
  for (const auto& line : split(text, '\n')) {
    const auto [prefix, key, value] = ibstat_line(line).value_or(IbstatLine{});
    if (ports.size() > most_adapters || names.size() > most_adapters) {
      dump.gaps.emplace_back("only its first 1,024 ports were read");
      return dump;
    }
    if (key == "ca") {
      // Old releases print no link layer.
      device = {.name = names.emplace_back(value), .link_layer = std::string{link_layers::infiniband}};
    } else if (key == "port") {
      ports.emplace_back(device).port = parse_integer<int>(value).value_or(1);
    } else if (!ports.empty() && ports.back().name == device.name) {
      take_port_field(key, value, ports.back());
    }
    if (key == "ca type") device.model = value;
    if (key == "firmware version") device.firmware = value;
    if (key == "node guid") device.guid = guid_unless_zero(value);
    if (key == "system image guid") device.card_guid = guid_unless_zero(value);
  }
  for (const auto& name : names) {
    const auto* port = find_by(ports, name, &Adapter::name);
    if (port == nullptr || port->state.empty()) dump.gaps.push_back("it shows no state for " + name);
  }
  std::erase_if(ports, [](const Adapter& port) { return port.name.starts_with("smi"); });
  std::ranges::stable_sort(ports, precedes_by_number, &Adapter::name);
  return dump;
}

}  // namespace gpuvet
