#include "harness/observe/limits.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <latch>

namespace gpuvet {
namespace {

/// Only trying tells: the user's limit, a cgroup's and the machine's all count other processes too.
int threads_that_start(int most) {
  // std::thread would reserve megabytes of stack for each, and so meet another limit first.
  pthread_attr_t small{};
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, std::size_t{256} << 10U);
  const auto signal_wait = [](void* latch) -> void* {
    static_cast<std::latch*>(latch)->wait();
    return nullptr;
  };

  std::latch counted{1};
  std::vector<pthread_t> threads;
  for (pthread_t thread{};
       std::ssize(threads) < most && pthread_create(&thread, &small, signal_wait, &counted) == 0;)
    threads.push_back(thread);
  counted.count_down();
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
  return static_cast<int>(threads.size());
}

}  // namespace

Headroom measure_headroom() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return {.files = static_cast<int>(std::min<rlim_t>(files.rlim_cur, ample_headroom.files)),
          .threads = threads_that_start(ample_headroom.threads)};
}

}  // namespace gpuvet
