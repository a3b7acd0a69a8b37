#include "foundation/os/limits.hpp"

#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

TEST_CASE("the tightest limits on the way up a version 2 hierarchy count") {
  const support::Scratch root;
  root.write("proc/self/cgroup", "0::/slurm/job:7/step\n");
  root.write("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:     800 kB\n");
  CHECK_FALSE(os::cpu_quota(root.path()));
  CHECK(os::available_memory(root.path()).bytes == 819'200);

  root.write("sys/fs/cgroup/slurm/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/slurm/job:7/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/slurm/job:7/step/cpu.max", "max 100000\n");
  CHECK(os::cpu_quota(root.path()) == 2.5);

  root.write("sys/fs/cgroup/slurm/job:7/memory.max", "5000\n");
  root.write("sys/fs/cgroup/slurm/job:7/memory.current", "4000\n");
  root.write("sys/fs/cgroup/slurm/job:7/memory.stat",
             "anon 3000\ninactive_file 700\nactive_file 300\n");
  root.write("sys/fs/cgroup/slurm/job:7/step/memory.max", "max\n");
  CHECK(os::available_memory(root.path()).bytes == 2000);
}

TEST_CASE("a container sees its version 1 limits at the top of the hierarchy") {
  const support::Scratch root;
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(os::cpu_quota(root.path()));
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  CHECK(os::cpu_quota(root.path()) == 0.5);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  CHECK(os::available_memory(root.path()).bytes == 8000);
}
