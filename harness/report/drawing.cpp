#include "harness/report/drawing.hpp"

#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/network.hpp"

namespace gpuvet {
namespace {

/// Each part has a row, so the text keeps its size however many there are.
constexpr double drawing_row = 34;
constexpr double drawing_width = 940;

struct Column {
  double left = 0;
  double width = 0;

  [[nodiscard]] constexpr double right() const { return left + width; }
};
constexpr Column cpu_column{1, 90};
constexpr Column switch_column{121, 110};
constexpr Column part_column{411, 130};
constexpr Column nvswitch_column{849, 90};
/// Direct NVLinks are arcs to the right of this.
constexpr double arcs_left = 800;

class NodeDrawing {
 public:
  NodeDrawing(Element picture, const Report& report)
      : picture_{picture}, report_{report}, parts_{report.layout} {}

  void draw() {
    for_each_group([](const PlacedPart& one) { return one.numa_node; },
                   [&](std::size_t first, std::size_t last) {
                     const auto& numa_node = parts_[first].numa_node;
                     box(cpu_column, first, last, numa_node ? fmt::format("NUMA {}", *numa_node) : "CPU", {});
                   });
    for_each_group([](const PlacedPart& one) { return std::pair{one.numa_node, one.pcie_switch}; },
                   [&](std::size_t first, std::size_t last) { draw_switch(first, last); });
    for (std::size_t row = 0; row < parts_.size(); ++row) draw_part(row);
    if (std::ranges::any_of(parts_, has_nvswitch)) box(nvswitch_column, 0, parts_.size() - 1, "NVSwitch", {});
  }

 private:
  using Findings = std::vector<Finding>;

  static bool has_nvswitch(const PlacedPart& one) { return has(one.nvlinks_to, "NVSwitch"); }
  static double middle_of(std::size_t row) { return drawing_row * (static_cast<double>(row) + 0.5); }

  void for_each_group(const auto& key_of, const auto& draw_group) {
    for (std::size_t first = 0, last = 0; first < parts_.size(); first = ++last) {
      while (last + 1 < parts_.size() && key_of(parts_[last + 1]) == key_of(parts_[first])) ++last;
      draw_group(first, last);
    }
  }

  /// A sign marks it as well as a colour, and its findings are its tooltip.
  Element marked_group(const Findings& findings, std::string& label) {
    auto group = picture_.add("g");
    if (findings.empty()) return group;
    const bool has_error = has(findings, Severity::error, &Finding::severity);
    group.set("class", has_error ? "faulty" : "doubtful");
    group.add("title",
              fmt::to_string(fmt::join(
                  mapped(findings, [](const Finding& one) { return one.code + ": " + one.message; }), "; ")));
    label.insert(0, has_error ? "✗ " : "! ");
    return group;
  }

  Element box(Column column, std::size_t first, std::size_t last, std::string label,
              const Findings& findings) {
    auto group = marked_group(findings, label);
    const double top = middle_of(first) - 13;
    const double height = middle_of(last) + 13 - top;
    group.add("rect")
        .set("x", column.left)
        .set("y", top)
        .set("width", column.width)
        .set("height", height)
        .set("rx", 4);
    group.add("text", label)
        .set("x", column.left + (column.width / 2))
        .set("y", top + (height / 2) + 4)
        .set("text-anchor", "middle");
    return group;
  }

  void link(double from, double to, double height, std::string label = {}, const Findings& findings = {}) {
    auto group = marked_group(findings, label);
    group.add("line").set("x1", from).set("y1", height).set("x2", to).set("y2", height);
    if (!label.empty()) group.add("text", label).set("x", from + 8).set("y", height - 5);
  }

  void draw_switch(std::size_t first, std::size_t last) {
    if (parts_[first].pcie_switch.empty()) return;
    std::vector<std::string> bridges;
    for (std::size_t row = first; row <= last; ++row) append(bridges, parts_[row].bridges);
    link(cpu_column.right(), switch_column.left, (middle_of(first) + middle_of(last)) / 2);
    box(switch_column, first, last, "PCIe switch", findings_on_bridges(bridges))
        .set("data-part", parts_[first].pcie_switch);
  }

  void draw_part(std::size_t row) {
    const PlacedPart& placed = parts_[row];
    const bool is_gpu = placed.part.kind == "gpu";
    const auto findings = findings_on(placed.part);
    const auto among = [&](std::initializer_list<FindingType> types) {
      return filtered(findings, [&](const Finding& one) { return is_one_of(one.code, types); });
    };
    box(part_column, row, row, placed.part.label, findings).set("data-part", placed.part.label);

    auto of_pcie = among({codes::hardware_pcie, codes::performance_host_bandwidth});
    if (placed.pcie_switch.empty()) append(of_pcie, findings_on_bridges(placed.bridges));
    const double start = placed.pcie_switch.empty() ? cpu_column.right() : switch_column.right();
    link(start, part_column.left, middle_of(row),
         with_speed(placed.pcie_link, "host_to_device", placed.part.label), of_pcie);
    if (placed.connection.empty()) return;
    link(part_column.right(), has_nvswitch(placed) ? nvswitch_column.left : arcs_left, middle_of(row),
         with_speed(placed.connection, is_gpu ? "peer_copy" : "adapter_write", placed.part.label),
         among({codes::hardware_nvlink, codes::peer_corruption, codes::peer_unavailable,
                codes::performance_peer_bandwidth, codes::network_port_down, codes::network_port_slow,
                codes::network_link_errors, codes::performance_adapter_bandwidth}));
    for (std::size_t other = row + 1; other < parts_.size(); ++other) {
      if (!has(placed.nvlinks_to, parts_[other].part.label)) continue;
      const double reach = 20 + (110 * static_cast<double>(other - row) / static_cast<double>(parts_.size()));
      picture_.add("path").set("d", fmt::format("M{0} {1} C{2:.0f} {1} {2:.0f} {3} {0} {3}", arcs_left,
                                                middle_of(row), arcs_left + reach, middle_of(other)));
    }
  }

  /// With the lowest figure that the host measured on this part, or from it over NVLink.
  [[nodiscard]] std::string with_speed(const std::string& text, const std::string& figure,
                                       const std::string& label) const {
    std::vector<double> rates;
    for (const auto& check : report_.checks) {
      const auto* one = find_by(check.measurements, figure, &Measurement::name);
      const bool is_of_pair = figure == "peer_copy";
      if (one == nullptr || check.mode != Mode::host || (is_of_pair && is_over_pcie(one->conditions)))
        continue;
      if (is_of_pair ? contains(check.name, "/" + label + "_") : check.name.ends_with("/" + label))
        rates.push_back(one->value);
    }
    if (rates.empty()) return text;
    return text + (text.empty() ? "" : " · ") + describe_rate(std::ranges::min(rates), "GB/s");
  }

  [[nodiscard]] Findings findings_on(const Part& part) const {
    return filtered(report_.findings, [&](const Finding& found) {
      const auto& subject = found.subject;
      if (part.kind != "gpu")
        return subject.part &&
               Adapter{.name = subject.part->label, .port = subject.port.value_or(1)}.label() == part.label;
      return (subject.gpu && subject.gpu->pci == part.pci) || (subject.peer && subject.peer->pci == part.pci);
    });
  }

  [[nodiscard]] Findings findings_on_bridges(const std::vector<std::string>& bridges) const {
    return filtered(report_.findings, [&](const Finding& found) {
      return found.subject.part && has(bridges, found.subject.part->pci);
    });
  }

  Element picture_;
  const Report& report_;
  const std::vector<PlacedPart>& parts_;
};

}  // namespace

void add_drawing(Element body, const Report& report) {
  if (report.layout.empty()) return;
  auto figure = body.add_section("layout", "The node").add("figure").set("class", "wide");
  auto picture = figure.add("svg")
                     .set("viewBox", fmt::format("0 0 {} {}", drawing_width,
                                                 drawing_row * static_cast<double>(report.layout.size())))
                     .set("role", "img")
                     .set("aria-label", "The GPUs and network adapters, with their links");
  NodeDrawing{picture, report}.draw();
  figure.add("figcaption",
             "✗ marks an error, and ! a warning. A speed in GB/s is the lowest that this run measured on "
             "that link.");
}

}  // namespace gpuvet
