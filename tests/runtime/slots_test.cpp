#include "runtime/slots.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace towpath::test {
namespace {

TEST(Slots, KeepTheirContentsWhileTheyPassBetweenThreads) {
  const auto bytes_of = [](std::size_t size) { return Bytes(size, static_cast<std::byte>(size)); };
  std::vector<SharedBytes> last;
  for (int round = 0; round < 20; ++round) {
    const std::jthread dropper{[old = std::exchange(last, {})]() mutable { old.clear(); }};
    for (std::size_t size = 0; size < 800; ++size) {
      last.push_back(detail::copy_to_slot(bytes_of(size)));
    }
    for (std::size_t size = 0; size < last.size(); ++size) {
      ASSERT_EQ(last[size], SharedBytes{bytes_of(size)}) << size;
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(last[size].data()) % 16, 0U) << size;
    }
  }
}

}  // namespace
}  // namespace towpath::test
