#include "harness/base/rendezvous.hpp"

#include <fmt/format.h>

#include "harness/base/environment.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

const std::string topic_of_leaving = "left";

fs::path notice_file(const std::string& folder, const std::string& topic, int from) {
  return fs::path{folder} / fmt::format("{}.{}", topic, from);
}

}  // namespace

void Rendezvous::post(const std::string& topic, const Message& notice) const {
  const auto bytes = Message::to_cbor(notice);
  replace_file(notice_file(folder, topic, index), std::string{bytes.begin(), bytes.end()});
}

std::optional<Message> Rendezvous::read(const std::string& topic, int from) const {
  // NFS remembers for up to a minute that a name was missing, but looks afresh when the folder is listed.
  const auto file = notice_file(folder, topic, from);
  const auto bytes =
      has(list_folder(folder).value_or(std::vector<fs::path>{}), file) ? read_file(file) : std::nullopt;
  return bytes ? std::make_optional(Message::from_cbor(*bytes)) : std::nullopt;
}

std::vector<Message> Rendezvous::gather(const std::string& topic, Deadline deadline) const {
  std::vector<Message> notices;
  for (int from = 0; from < size; ++from) {
    poll_until(
        deadline, [&] { return read(topic, from) || read(topic_of_leaving, from); },
        std::chrono::milliseconds{50});
    const auto notice = read(topic, from);
    const auto gone = read(topic_of_leaving, from);
    if (!notice && gone)
      throw std::runtime_error{gone->get<std::string>() +
                               " did not get as far as the all-reduce; see its own report"};
    if (!notice)
      throw std::runtime_error{
          fmt::format("task {} did not show up in {}; do all nodes share it?", from, folder)};
    notices.push_back(*notice);
  }
  return notices;
}

std::optional<std::string> Rendezvous::left_without(const std::string& topic, int from) const {
  const auto gone = read(topic_of_leaving, from);
  return gone && !read(topic, from) ? std::optional{gone->get<std::string>()} : std::nullopt;
}

void Rendezvous::leave() const {
  post(topic_of_leaving, node_name());
  for (int from = 0; from < size; ++from) {
    if (!path_exists(notice_file(folder, topic_of_leaving, from))) return;
  }
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

}  // namespace gpuvet
