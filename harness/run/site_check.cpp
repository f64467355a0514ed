// Presents a site's check to the harness as one of our own.
#include <cmath>
#include <list>

#include "gpuvet/check.hpp"
#include "harness/base/ranges.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

class SiteCheckAdapter final : public Check, private SiteCheck {
 public:
  SiteCheckAdapter(bool is_per_gpu, void (*body)(SiteCheck&)) : is_per_gpu_{is_per_gpu}, body_{body} {}

 private:
  void run() override {
    if (is_per_gpu_) device_ = &open(gpu());
    working_on({"running the site's code", is_per_gpu_ ? std::optional{gpu()} : std::nullopt});
    body_(*this);
    // A kernel whose result was never read can still fail.
    if (device_ != nullptr) device_->synchronize();
  }

  const Gpu& gpu() const override {
    if (!is_per_gpu_) throw std::logic_error{"a check that is not per_gpu has no GPU"};
    return Check::gpu();
  }
  const std::vector<Gpu>& gpus() const override { return owned(); }
  Mode mode() const override { return Check::mode(); }
  std::uint64_t seed() const override { return Check::seed(); }
  void cannot_tell(const std::string& reason) override { Check::cannot_tell(reason); }

  void record(const std::string& name, double value, const std::string& unit) override {
    if (!std::isfinite(value)) return cannot_tell(fmt::format("its {} is {}", name, value));
    // The prefix keeps it from being judged as one of our speeds.
    measure({.name = "site_" + name, .value = value, .unit = unit});
  }

  const Device& device() const {
    if (device_ == nullptr) throw std::logic_error{"a check that is not per_gpu has no GPU"};
    return *device_;
  }

  void* copy_to_gpu(std::span<const std::byte> bytes) override {
    const auto& buffer = buffers_.emplace_back(device(), bytes.size());
    buffer.upload(bytes);
    return buffer.as<void>();
  }

  void copy_from_gpu(const void* source, std::span<std::byte> bytes) override {
    const auto* buffer = find_by(buffers_, source, &DeviceBuffer::as<const void>);
    if (buffer == nullptr) throw std::logic_error{"download() was given what upload() did not return"};
    buffer->download(bytes);
  }

  void launch(const void* fatbin, const char* name, void* arguments) override {
    device().launch_from(fatbin, name, arguments);
  }

  bool is_per_gpu_;
  void (*body_)(SiteCheck&);
  const Device* device_ = nullptr;
  std::list<DeviceBuffer> buffers_;
};

}  // namespace

bool detail::add_site_check(const char* name, const SiteCheckOptions& options, void (*body)(SiteCheck&)) {
  return register_check(
      {.family = std::string{"site."} + name,
       .spec = {.on = options.per_gpu ? each_gpu : nullptr,
                .work = options.per_gpu ? Work::on_gpus : Work::without_gpus,
                .modes = options.in_containers ? Modes::all : Modes::host,
                .level = options.level,
                .after = {"nccl"},
                .timeout = options.timeout,
                .site_remedy = SiteRemedy{options.action, options.remedy}},
       .make = [is_per_gpu = options.per_gpu, body] { return new SiteCheckAdapter{is_per_gpu, body}; }});
}

}  // namespace gpuvet
