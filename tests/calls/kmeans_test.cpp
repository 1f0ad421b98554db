// The k-means example, as processes.
#include <gtest/gtest.h>

#include <csignal>
#include <iterator>
#include <list>
#include <random>
#include <sstream>

#include "cli/process.hpp"

namespace towpath::testing {
namespace {

/// 500 images of 4 by 4 pixels, in the IDX format.
std::string small_images() {
  std::string file{"\0\0\x08\x03\0\0\x01\xf4\0\0\0\x04\0\0\0\x04", 16};
  std::minstd_rand random{7};
  while (file.size() < 16 + 500 * 16) file.push_back(static_cast<char>(random() >> 8));
  return file;
}

std::string centroids_of_four(const std::string& images, bool kills_one) {
  Program leader{{KMEANS_PROGRAM, "lead", images, "tcp://127.0.0.1:0", "4", "8"}};
  const std::string line = leader.await_err("waiting for workers at ");
  const std::string address = line.substr(line.find("tcp://"));
  const auto worker = [&](const char* rank) {
    return std::vector<std::string>{KMEANS_PROGRAM, "work", images, address, "4", rank};
  };
  std::list<Program> workers;
  for (const char* rank : {"0", "1", "2"}) workers.emplace_back(worker(rank));
  if (kills_one) {  // rank 3 is held back, so the rounds cannot end first
    workers.back().await_err("is assigning");
    workers.back().signal(SIGKILL);
    EXPECT_EQ(workers.back().wait().code, -SIGKILL);
    workers.pop_back();
    workers.emplace_back(worker("2"));
  }
  workers.emplace_back(worker("3"));

  const Exit led = leader.wait();
  EXPECT_EQ(led.code, 0) << led.err;
  EXPECT_NE(led.err.find("round 8 of 8"), std::string::npos);
  for (Program& one : workers) EXPECT_EQ(one.wait().code, 0);
  return led.out;
}

std::vector<double> values_in(const std::string& text) {
  std::istringstream in{text};
  return {std::istream_iterator<double>{in}, {}};
}

TEST(Kmeans, RepeatsExactlyPastAKilledWorkerAndMatchesOneProcess) {
  const Scratch folder;
  const std::string images = folder.write("images", small_images());
  const std::string undisturbed = centroids_of_four(images, false);
  EXPECT_EQ(centroids_of_four(images, true), undisturbed);

  const std::vector<double> shared = values_in(undisturbed);
  const std::vector<double> alone =
      values_in(run_program({KMEANS_PROGRAM, "alone", images, "8"}).out);
  ASSERT_EQ(shared.size(), 160U);
  ASSERT_EQ(alone.size(), 160U);
  for (std::size_t at = 0; at < alone.size(); ++at) EXPECT_NEAR(shared[at], alone[at], 1e-12);
}

TEST(Kmeans, RefusesAFileThatIsCutShort) {
  const Scratch folder;
  const Exit exit = run_program(
      {KMEANS_PROGRAM, "alone", folder.write("images", small_images().substr(0, 999)), "1"});
  EXPECT_EQ(exit.code, 1);
  EXPECT_NE(exit.err.find("cut short"), std::string::npos) << exit.err;
}

}  // namespace
}  // namespace towpath::testing
