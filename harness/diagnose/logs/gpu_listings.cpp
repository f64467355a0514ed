#include "harness/diagnose/logs/gpu_listings.hpp"

#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_cards = 64;

}  // namespace

void GpuListings::see_card(const std::string& address, bool is_display, const LogLine& line) {
  auto& cards = is_display ? display_cards_ : compute_cards_;
  if (cards.size() < most_cards) cards.insert(to_lower(address));
  last_card_ = line.quote();
}

void GpuListings::see_gpu(std::size_t index, const std::string& id, const LogLine& line) {
  if (index == 0) {
    if (!first_) first_ = last_;
    last_ = Listing{.is_in_container = is_in_container_};
  }
  // Rows out of order come from several tasks at once, or were picked with -i.
  if (!last_ || index != last_->gpus.size() || index >= most_cards) return see_other_place();
  last_->gpus.insert(id);
  last_->last_row = line.quote();
}

std::optional<Finding> GpuListings::contradiction() const {
  if (!is_one_place_ || !last_) return std::nullopt;
  if (first_ && !first_->is_in_container && last_->is_in_container && first_->is_part_of(*last_)) {
    return finding(codes::visibility_more_than_allocated,
                   "nvidia-smi lists {} outside the container, and {} inside",
                   counted(first_->gpus.size(), "GPU"), last_->gpus.size())
        .quoting(first_->last_row)
        .quoting(last_->last_row);
  }
  if (last_->is_in_container || is_in_job_) return std::nullopt;
  if (first_ && last_->is_part_of(*first_)) {
    return finding(codes::hardware_gpu_missing, "nvidia-smi first lists {}, and later only {}",
                   counted(first_->gpus.size(), "GPU"), last_->gpus.size())
        .quoting(first_->last_row)
        .quoting(last_->last_row);
  }
  // A card for the console may stand beside the compute GPUs.
  const auto on_bus = (compute_cards_.empty() ? display_cards_ : compute_cards_).size();
  if (on_bus <= last_->gpus.size()) return std::nullopt;
  return finding(codes::hardware_gpu_missing, "lspci lists {}, and nvidia-smi only {}",
                 counted(on_bus, "GPU"), last_->gpus.size())
      .quoting(last_card_)
      .quoting(last_->last_row);
}

}  // namespace gpuvet
