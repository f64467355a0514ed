#include "harness/diagnose/redact/tables.hpp"

#include <algorithm>

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/redact/forms.hpp"
#include "harness/diagnose/shell_prompt.hpp"

namespace gpuvet::redaction {
namespace {

/// Another process's output may come between two rows.
constexpr int most_strays = 2;

std::vector<std::string_view> words_in(std::string_view line) {
  std::vector<std::string_view> words;
  for (auto start = line.find_first_not_of("> \t\r"); start != std::string_view::npos;) {
    const auto end = std::min(line.find_first_of(" \t\r", start), line.size());
    words.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(" \t\r", end);
  }
  return words;
}

/// Without the blanks and quotes around each.
std::vector<std::string_view> separated_cells(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool is_quoted = false;
  for (std::size_t start = 0, at = 0; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '"') is_quoted = !is_quoted;
    if (at < line.size() && (is_quoted || line[at] != separator)) continue;
    auto cell = line.substr(start, at - start);
    cell.remove_prefix(std::min(cell.find_first_not_of(" \""), cell.size()));
    cells.push_back(cell.substr(0, cell.find_last_not_of(" \"") + 1));
    start = at + 1;
  }
  return cells;
}

std::vector<std::string_view> under_ruler(std::string_view line, std::string_view ruler) {
  std::vector<std::string_view> cells;
  for (const auto dashes : words_in(ruler)) {
    const auto start = std::min(static_cast<std::size_t>(dashes.data() - ruler.data()), line.size());
    if (start + dashes.size() < line.size() && line[start + dashes.size()] != ' ') return {};
    const auto words = words_in(line.substr(start, dashes.size()));
    cells.push_back(words.empty() ? line.substr(0, 0)
                                  : std::string_view{words.front().begin(), words.back().end()});
  }
  return cells;
}

/// The key under which the forms know a column of Slurm or ps.
std::string key_of_column(const std::string& column) {
  if (column == "name") return "jobname";
  if (column == "uid") return "user";
  if (column == "jobidraw") return "jobid";
  return column == "nodelist(reason)" ? "nodelist" : column;
}

}  // namespace

std::vector<std::string_view> TableReader::cells_in(std::string_view line) const {
  if (separator_ != ' ') return separated_cells(line, separator_);
  if (auto cells = under_ruler(line, ruler_); !cells.empty()) return cells;
  auto words = words_in(line);
  if (words.size() < columns_.size()) return {};
  // A reason has blanks in it, so the columns after one count from the right.
  const auto reason = std::ranges::find(columns_, "reason") - columns_.begin();
  if (reason < std::ssize(columns_))
    words.erase(words.begin() + reason + 1, words.end() - (std::ssize(columns_) - reason - 1));
  words.resize(columns_.size());
  return words;
}

bool TableReader::is_row(const std::vector<std::string_view>& cells) const {
  static const Pattern number{R"(^\d[\d_+.\[\]%,/-]*(?:[a-z]+\+?\]?)?$)"};
  static const Pattern state{
      R"((?-i:^(?:[A-Z_]{4,}|(?:idle|alloc|mix|drain|drng|down|comp|fail|inval|maint|res|unk|pl|pow|boot|futr)[a-z_]*)\W?))"};
  static const Pattern time{R"(^(?:\d{4}-\d\d-\d\dT|Unknown$))"};
  if (cells.size() != columns_.size()) return false;
  if (!is_known_table_) return true;
  for (std::size_t place = 0; place < cells.size(); ++place) {
    const auto& column = columns_[place];
    const bool holds_number = column.starts_with("jobid") || column == "pid" || column == "nodes";
    if ((holds_number && !number.in(cells[place])) || (column == "state" && !state.in(cells[place])) ||
        (column == "timestamp" && !time.in(cells[place])))
      return false;
  }
  return true;
}

bool TableReader::take_heading(std::string_view line) {
  static const Pattern known{
      R"((?-i:\b(?:JOBID|JobID(?:Raw)?|NODELIST|HOSTNAMES)[\s|]|[\s|](?:NODELIST\b|JobID\s*$)|\b(?:USER|UID)\s+PID\b|\bPID\s+USER\b))"};
  static const Pattern only_titles{R"(^"?[a-z][a-z_. \[\]%/-]*"?(?:([,;|\t]) ?"?[a-z][\w. \[\]%/-]*"?)+$)"};
  constexpr std::size_t longest_title = 40;
  std::string separator;
  const bool is_known = known.in(line) && !contains(line, "=") && !contains(line, ": ");
  if (is_known) {
    separator = contains(line, "|") ? "|" : " ";
  } else if (!only_titles.in(line, &separator) || (!columns_.empty() && is_row(cells_in(line)))) {
    return false;
  }
  const auto titles = separator == " " ? words_in(line) : separated_cells(line, separator.front());
  // A sentence with a comma in it is no heading.
  const auto is_phrase = [](std::string_view title) {
    return title.size() > longest_title || std::ranges::count(title, ' ') > 1;
  };
  if (!is_known &&
      (std::ranges::any_of(titles, is_phrase) || !std::ranges::any_of(titles, is_private_key_name)))
    return false;
  columns_ = mapped(titles, to_lower);
  is_known_table_ = is_known;
  separator_ = separator.front();
  ruler_.clear();
  strays_ = 0;
  return true;
}

void TableReader::find(std::string_view line, std::vector<Span>& spans) {
  if (take_heading(line) || columns_.empty()) return;
  if (line.find_first_not_of("-> ") == std::string_view::npos) {
    if (contains(line, "-") && words_in(line).size() == columns_.size()) ruler_ = line;
    return;
  }
  const auto cells = cells_in(line);
  strays_ = is_row(cells) ? 0 : strays_ + 1;
  if (strays_ > most_strays || has_shell_prompt(line)) columns_.clear();
  for (std::size_t place = 0; strays_ == 0 && place < columns_.size(); ++place) {
    const auto key = is_known_table_ ? key_of_column(columns_[place]) : columns_[place];
    // Slurm ends a cell that is too narrow with a plus.
    auto cell = cells[place].substr(0, cells[place].find_last_not_of('+') + 1);
    if (key.starts_with("jobid")) cell = cell.substr(0, cell.find_first_not_of("0123456789"));
    find_by_key(key, cell, line, spans);
  }
}

}  // namespace gpuvet::redaction
