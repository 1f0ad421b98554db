// `pyzmq_mean ADDRESS COUNT` feeds a pool from a plain PUSH socket, and prints the mean of COUNT
// readings. Try it with `peer.py push ADDRESS COUNT`.
#include <atomic>
#include <iostream>
#include <string>
#include <towpath/interop/zeromq.hpp>
#include <towpath/runtime/thread_pool.hpp>

#include "reading_towpath.hpp"

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: pyzmq_mean ADDRESS COUNT\n";
    return 2;
  }
  const long wanted = std::stol(argv[2]);
  const auto readings = towpath::zeromq::pull<weather::Reading>({.listen = {argv[1]}});
  std::cerr << "listening on " << readings.addresses().front() << '\n';

  std::atomic<double> sum{0};
  std::atomic<long> count{0};
  const auto add = [&](const weather::Reading& reading) {
    sum += reading.celsius();
    if (++count == wanted) readings.close();  // a plain peer sends no Stop
  };
  const towpath::ThreadPool pool;
  pool.drain(readings, add).get();
  std::cout << "mean: " << sum / static_cast<double>(count) << '\n';
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
