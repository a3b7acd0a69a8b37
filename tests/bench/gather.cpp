// gather FILE.npy ROWS ROW_BYTES BATCH THREADS: the bare limit for shuffled rows of a mapped file.
// Each thread copies its batches into one buffer of its own. It prints rows a second.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

int main(int count, char** words) {
  if (count != 6) {
    return 2;
  }
  const std::size_t rows = std::stoul(words[2]);
  const std::size_t row_bytes = std::stoul(words[3]);
  const std::size_t batch = std::stoul(words[4]);
  const int fd = ::open(words[1], O_RDONLY);
  const auto size = static_cast<std::size_t>(::lseek(fd, 0, SEEK_END));
  const void* file = ::mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (file == MAP_FAILED) {
    return 1;
  }
  const char* first_row = static_cast<const char*>(file) + size - rows * row_bytes;
  std::vector<std::size_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));

  std::atomic<std::size_t> taken = 0;
  std::vector<std::jthread> threads(std::stoul(words[5]));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      std::vector<char> buffer(batch * row_bytes);
      while (!stop.stop_requested()) {
        const std::size_t start = taken.fetch_add(batch);
        for (std::size_t row = 0; row < batch; ++row) {
          std::memcpy(&buffer[row * row_bytes], first_row + order[(start + row) % rows] * row_bytes,
                      row_bytes);
        }
        asm volatile("" : : "r"(buffer.data()) : "memory");
      }
    });
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  const auto start = std::chrono::steady_clock::now();
  const std::size_t before = taken;
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::printf("%f\n",
              static_cast<double>(taken - before) /
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
