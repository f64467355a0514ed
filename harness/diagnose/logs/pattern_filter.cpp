#include "harness/diagnose/logs/pattern_filter.hpp"

#include <strings.h>

#include <algorithm>
#include <cstring>

namespace gpuvet {
namespace {

constexpr std::size_t piece_bytes = 6;
constexpr std::size_t stride = 3;
/// Wherever a phrase of this length starts, one step of the stride falls on a whole piece of it.
constexpr std::size_t shortest_phrase = piece_bytes + stride - 1;
constexpr std::size_t most_remembered = 10'000;

/// Without the bit that tells letter case.
std::uint64_t piece_at(const char* bytes) {
  std::uint32_t low = 0;
  std::uint16_t high = 0;
  std::memcpy(&low, bytes, sizeof low);
  std::memcpy(&high, bytes + sizeof low, sizeof high);
  return low | (std::uint64_t{high} << 32U) | 0x2020'2020'2020U;
}

std::size_t hash_of(std::uint64_t piece) { return piece * 0x9e3779b97f4a7c15U >> 47U; }

}  // namespace

PatternFilter::PatternFilter(const std::vector<std::string>& patterns) : filter_{shortest_phrase} {
  for (int index = 0; const auto& pattern : patterns) {
    if (filter_.Add(pattern, pattern_options(), &index) != RE2::NoError)
      throw std::logic_error{"bad pattern: " + pattern};
  }
  filter_.Compile(&phrases_);
  filter_.AllPotentials({}, &found_);
  if (!found_.empty())
    throw std::logic_error{"too few plain characters in " + regex(found_.front()).pattern()};

  for (int index = 0; const auto& phrase : phrases_) {
    // Many phrases begin or end alike.
    const auto first = (phrase.size() - shortest_phrase) / 2;
    for (auto offset = first; offset < first + stride; ++offset) {
      hashes_.set(hash_of(piece_at(&phrase[offset])));
      pieces_[hash_of(piece_at(&phrase[offset])) % pieces_.size()].push_back(
          {piece_at(&phrase[offset]), index, offset});
    }
    ++index;
  }
}

const std::vector<int>& PatternFilter::candidates(std::string_view line) {
  found_.clear();
  for (std::size_t at = 0; at + piece_bytes <= line.size(); at += stride) {
    if (hashes_[hash_of(piece_at(&line[at]))]) [[unlikely]]
      confirm(line, at);
  }
  if (found_.empty()) return found_;
  if (const auto known = known_.find(found_); known != known_.end()) return known->second;
  if (known_.size() == most_remembered) known_.clear();
  auto& patterns = known_[found_];
  filter_.AllPotentials(found_, &patterns);
  return patterns;
}

void PatternFilter::confirm(std::string_view line, std::size_t at) {
  const auto seen = piece_at(&line[at]);
  for (const auto& [bytes, index, offset] : pieces_[hash_of(seen) % pieces_.size()]) {
    const auto& phrase = phrases_[static_cast<std::size_t>(index)];
    if (bytes != seen || offset > at || at - offset + phrase.size() > line.size()) continue;
    // Most near misses differ at one end.
    const auto there = line.substr(at - offset, phrase.size());
    if ((there.front() | 0x20) != (phrase.front() | 0x20) || (there.back() | 0x20) != (phrase.back() | 0x20))
      continue;
    const bool is_same = strncasecmp(&there.front(), phrase.c_str(), phrase.size()) == 0;
    if (is_same && std::ranges::find(found_, index) == found_.end()) found_.push_back(index);
  }
}

}  // namespace gpuvet
