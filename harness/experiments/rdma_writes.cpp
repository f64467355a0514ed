#include "harness/experiments/rdma_writes.hpp"

#include <fmt/format.h>

#include <list>

#include "harness/base/numa.hpp"
#include "harness/experiments/exercises.hpp"
#include "harness/model/pci_tree.hpp"
#include "harness/platform/rdma/loopback.hpp"

namespace gpuvet {
namespace {

/// The size of Azure's test. A GPU with little memory gets less, in whole pages of any host.
constexpr std::size_t largest_write = std::size_t{8} << 20U;
constexpr std::size_t largest_page = std::size_t{64} << 10U;
constexpr std::size_t writes_per_lap = 8;
/// So that a very slow adapter ends as slow, and not as hung.
constexpr double most_seconds_of_writing = 2;

/// A source and a target, in a GPU's memory or in the host's.
class WriteBuffers {
 public:
  WriteBuffers(const RdmaTask& task, std::uint64_t seed)
      : route_{task.route},
        seed_{seed},
        bytes_{std::clamp(task.device->total_bytes() / 256 / largest_page * largest_page, largest_page,
                          largest_write)} {
    if (task.uses_gpu_memory()) {
      fill_with_pattern(gpu_source_.emplace(*task.device, bytes_), seed);
      gpu_target_.emplace(*task.device, bytes_);
      return;
    }
    if (task.numa_node) prefer_memory_of(*task.numa_node);
    host_target_.resize(bytes_ / sizeof(std::uint64_t));
    for (std::uint64_t index = 0; index < host_target_.size(); ++index)
      host_source_.push_back(kernels::pattern_word(seed, index));
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] Region register_source(const Loopback& loopback) const {
    return register_one(loopback, gpu_source_, host_source_);
  }
  [[nodiscard]] Region register_target(const Loopback& loopback) const {
    return register_one(loopback, gpu_target_, host_target_);
  }

  void clear_target() {
    if (gpu_target_) return fill_with_complement(*gpu_target_, seed_);
    for (std::uint64_t index = 0; auto& word : host_target_) word = ~kernels::pattern_word(seed_, index++);
  }

  [[nodiscard]] Comparison verify() const {
    if (gpu_target_) return verify_on_owner(*gpu_target_, seed_);
    Comparison comparison{.count = host_target_.size()};
    for (std::uint64_t index = 0; index < host_target_.size(); ++index)
      comparison.compare(index, kernels::pattern_word(seed_, index), host_target_[index]);
    return comparison;
  }

 private:
  [[nodiscard]] Region register_one(const Loopback& loopback, const std::optional<DeviceBuffer>& on_gpu,
                                    const std::vector<std::uint64_t>& on_host) const {
    if (!on_gpu) return loopback.register_memory(reinterpret_cast<std::uintptr_t>(on_host.data()), bytes_);
    if (route_ == GpuDirect::peer_memory) return loopback.register_memory(on_gpu->address(), bytes_);
    const auto exported = on_gpu->as_dma_buf();
    if (!exported.is_open()) throw VerbsError{EOPNOTSUPP, "cuMemGetHandleForAddressRange"};
    return loopback.register_dma_buf(exported.get(), on_gpu->address(), bytes_);
  }

  GpuDirect route_;
  std::uint64_t seed_;
  std::size_t bytes_;
  std::optional<DeviceBuffer> gpu_source_;
  std::optional<DeviceBuffer> gpu_target_;
  std::vector<std::uint64_t> host_source_;
  std::vector<std::uint64_t> host_target_;
};

/// One adapter's part. After any trouble, its further steps do nothing.
class AdapterWriter {
  using enum RdmaTransfer::Trouble;

 public:
  AdapterWriter(const VerbsApi& verbs, const RdmaTask& task, const RdmaSettings& settings, std::uint64_t seed)
      : adapter_{task.adapter}, settings_{settings}, buffers_{task, seed} {
    announce("connecting queue pairs");
    attempt(setting_up, [&] { loopback_.emplace(verbs, adapter_, settings.paths); });
    attempt(registering, [&] {
      source_ = buffers_.register_source(*loopback_);
      target_ = buffers_.register_target(*loopback_);
    });
  }
  AdapterWriter(const AdapterWriter&) = delete;
  AdapterWriter& operator=(const AdapterWriter&) = delete;

  /// Larger GPUs have faster adapters, so their memory sets the number of writes too.
  [[nodiscard]] std::size_t writes_to_time() const {
    return 1 + std::max(buffers_.bytes() >> 13U, 3 * writes_per_lap);
  }

  void prepare(std::size_t writes) {
    if (result_.is_right()) buffers_.clear_target();
    writes_ = writes;
    posted_ = 0;
    moments_.clear();
  }

  /// Keeps the queue full. Tells whether there is more to wait for.
  bool advance() {
    if (posted_ == 0) began_ = last_news_ = Clock::now();
    attempt(completion, [&] {
      const bool is_late = seconds_since(last_news_) > settings_.seconds_of_silence;
      const auto before = moments_.size();
      while (const auto moment = loopback_->take_completion()) moments_.push_back(*moment);
      if (moments_.size() > before) last_news_ = Clock::now();
      if (moments_.size() == before && moments_.size() < posted_ && is_late)
        result_ = {silence,
                   fmt::format("a transfer did not end within {:g} s", settings_.seconds_of_silence)};
      if (posted_ > 0 && seconds_since(began_) > most_seconds_of_writing)
        writes_ = std::min(writes_, posted_);
      for (; posted_ <= writes_ && posted_ - moments_.size() < Loopback::queue_depth; ++posted_)
        posted_ < writes_ ? loopback_->post_write(source_, target_)
                          : loopback_->post_read_of_last_word(source_, target_);
    });
    return result_.is_right() && moments_.size() <= writes_;
  }

  void verify() {
    if (result_.is_right()) result_.words = buffers_.verify();
  }

  /// With the median lap's rate.
  RdmaTransfer finish() {
    std::vector<double> laps;
    for (std::size_t end = writes_per_lap; end < writes_ && result_.is_right(); end += writes_per_lap)
      laps.push_back(moments_[end] - moments_[end - writes_per_lap]);
    if (const double seconds = laps.empty() ? 0 : median_of(laps); seconds > 0)
      result_.rate = static_cast<double>(writes_per_lap * buffers_.bytes()) / seconds / 1e9;
    announce("closing queue pairs");
    return result_;
  }

 private:
  void announce(const char* what) const {
    settings_.announce(
        {.what = fmt::format("{} on {}", what, adapter_.label()), .adapter = part_of_adapter(adapter_)});
  }

  void attempt(RdmaTransfer::Trouble trouble, const std::function<void()>& step) {
    try {
      if (result_.is_right()) step();
    } catch (const VerbsError& error) {
      result_ = {trouble, error.what(), error.code().value()};
    } catch (const CompletionError& error) {
      result_ = {trouble, error.what()};
    }
  }

  Adapter adapter_;
  const RdmaSettings& settings_;
  // The adapter must let go of the memory before that is freed.
  WriteBuffers buffers_;
  std::optional<Loopback> loopback_;
  Region source_;
  Region target_;

  RdmaTransfer result_;
  std::size_t writes_ = 0;
  std::size_t posted_ = 0;
  std::vector<double> moments_;
  Clock::time_point began_;
  Clock::time_point last_news_;
};

}  // namespace

RdmaTask rdma_task_for(const AdapterAndGpu& pair, const Device& device, const Snapshot& node) {
  const auto* card = pci_device_at(pair.adapter.pci, node);
  return {pair.adapter, &device, gpudirect_between(pair.adapter, pair.gpu, node),
          card == nullptr ? std::nullopt : card->numa_node};
}

std::vector<RdmaTransfer> write_through_adapters(const std::vector<RdmaTask>& tasks,
                                                 const RdmaSettings& settings) {
  const VerbsApi verbs;
  std::list<AdapterWriter> writers;
  for (const auto& task : tasks) {
    settings.announce({.what = "taking memory for " + task.adapter.label()});
    writers.emplace_back(verbs, task, settings, kernels::pattern_word(settings.seed, writers.size()));
  }
  // Each timed write covers the one before it, so a single write is checked first.
  for (const bool is_timed : {false, true}) {
    settings.announce({.what = "writing through the adapters"});
    for (auto& writer : writers) writer.prepare(is_timed ? writer.writes_to_time() : 1);
    while (std::ranges::count_if(writers, &AdapterWriter::advance) > 0) std::this_thread::yield();
    for (auto& writer : writers) writer.verify();
  }
  std::vector<RdmaTransfer> results;
  for (; !writers.empty(); writers.pop_front()) results.push_back(writers.front().finish());
  return results;
}

}  // namespace gpuvet
