#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace gpuvet::simulator {

/// Runs work in order on a thread of its own.
class Stream {
 public:
  Stream() : thread_{[this] { serve(); }} {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  ~Stream() {
    enqueue(nullptr);
    thread_.join();
  }

  void enqueue(std::function<void()> work) {
    const std::scoped_lock lock{mutex_};
    queue_.push_back(std::move(work));
    changed_.notify_all();
  }

  bool is_idle() {
    const std::scoped_lock lock{mutex_};
    return queue_.empty();
  }

  void synchronize() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return queue_.empty(); });
  }

 private:
  void serve() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [&] { return !queue_.empty(); });
      // It stays in the queue while it runs, so that the stream is not idle.
      const auto& work = queue_.front();
      if (!work) return;
      lock.unlock();
      work();
      lock.lock();
      queue_.pop_front();
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::thread thread_;
};

}  // namespace gpuvet::simulator
