// A publisher with a store, beside other ways to keep messages. "backlog" needs 11 GB of disk, and
// runs only when it is named.
#include <fmt/core.h>

#include "contenders.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (!words.empty() && words[0].starts_with("--")) {
    bench::run_store_role(words);
    return 0;
  }
  const bench::Suite suite{argc, argv};
  for (const std::size_t size : {64U, 1024U}) {
    suite.compare(fmt::format("stored {} B", size), "msg/s",
                  {"Towpath, synced and settled", [=] { return bench::through_store(size); }},
                  bench::store_peers(size));
  }
  suite.compare("lone send_stored", "us", {"Towpath", bench::lone_send_stored},
                {{"write and fdatasync", bench::lone_write_and_sync}});
  for (const std::uint64_t gigabytes : {1U, 10U}) {
    const bool is_named = !words.empty() && words[0].starts_with("backlog");
    if (is_named && suite.wants(fmt::format("backlog {} GB", gigabytes)))
      bench::report_backlog(gigabytes);
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_store: {}\n", failure.what());
  return 1;
}
