// The memory that reading a long stream takes.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "record_codec.hpp"

namespace bench {
namespace {

constexpr std::uint64_t stream_records = 26'000'000;

void write_records(int descriptor) {
  std::vector<Record> all = records();
  towpath::StreamWriter writer{record_codec, descriptor};
  for (std::uint64_t id = 0; id < stream_records; ++id) {
    Record& record = all[id % record_count];
    record.id = id;
    writer.write(record).or_throw();
  }
  writer.flush().or_throw();
}

}  // namespace

void measure_stream() {
  std::array<int, 2> ends{};
  require(::pipe(ends.data()) == 0);
  const pid_t producer = ::fork();
  require(producer >= 0);
  ::close(ends[producer == 0 ? 0 : 1]);
  if (producer == 0) {
    write_records(ends[1]);
    ::_exit(0);
  }

  const auto start = std::chrono::steady_clock::now();
  towpath::StreamReader reader{record_codec, ends[0]};
  Record record;
  std::uint64_t count = 0;
  while (reader.read_into(record).value()) require(record.id == count++);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  require(count == stream_records && ::waitpid(producer, nullptr, 0) == producer);
  ::close(ends[0]);

  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  const double gigabytes = static_cast<double>(reader.offset()) / 1e9;
  fmt::print(
      "stream: {:.2f} GB of records from a pipe at {:.2f} GB/s; the process peaked at {:.1f} MiB\n",
      gigabytes, gigabytes / spent.count(), static_cast<double>(usage.ru_maxrss) / 1024);
}

}  // namespace bench
