#include <algorithm>
#include <filesystem>
#include <gpuvet/check.hpp>

#include "saxpy.cuh"

GPUVET_SITE_CHECK(saxpy, .action = gpuvet::Action::repair, .remedy = "Open a ticket for this GPU.") {
  const std::size_t size = 1'000'000;
  const auto x = check.upload(std::vector(size, 2.0F));
  const auto y = check.upload(std::vector(size, 1.0F));

  check.launch(Saxpy{3.0F, x.data, y.data, size});

  EXPECT_EQ(std::ranges::count(check.download(y), 7.0F), size);
}

GPUVET_SITE_CHECK(room_in_tmp, .per_gpu = false, .remedy = "Clear out /tmp.") {
  const auto free_bytes = std::filesystem::space("/tmp").available;

  check.record("free_in_tmp", static_cast<double>(free_bytes), "bytes");
  EXPECT_GT(free_bytes, 10'000'000U);
}
