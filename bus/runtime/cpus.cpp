#include "cpus.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>
#include <towpath/runtime/thread_pool.hpp>

namespace towpath {
namespace detail {
namespace {

// No limit is written "max" in version 2, and -1 in version 1.
std::optional<std::size_t> quota_in(const std::string& folder) {
  long long quota = 0;
  long long period = 0;
  if (!(std::ifstream{folder + "/cpu.max"} >> quota >> period)) {
    std::ifstream{folder + "/cpu.cfs_quota_us"} >> quota;
    std::ifstream{folder + "/cpu.cfs_period_us"} >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<std::size_t>((quota - 1) / period + 1);
}

}  // namespace

std::optional<std::size_t> cpu_quota(const std::string& membership, const std::string& root) {
  std::optional<std::size_t> tightest;
  std::ifstream lines{membership};
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;
    const std::string mount = has_cpu ? root + "/cpu" : root;
    for (;;) {
      if (const auto quota = quota_in(mount + path)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

}  // namespace detail

std::size_t available_cpus() {
  std::size_t cpus = std::thread::hardware_concurrency();
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
    cpus = static_cast<std::size_t>(CPU_COUNT(&mask));
  }
  cpus = std::min(cpus, detail::cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cpus));
  return std::max<std::size_t>(cpus, 1);
}

}  // namespace towpath
