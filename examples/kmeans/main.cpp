// k-means in rounds: the leader broadcasts the centroids, and each worker sums its share of the
// images. Made for Fashion-MNIST, by Zalando Research, which Debian has as dataset-fashion-mnist.
#include <charconv>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <towpath/towpath.hpp>

#include "clusters.hpp"

namespace {

using kmeans::Centroids;
using kmeans::Totals;

constexpr std::string_view usage =
    "usage: kmeans lead  IMAGES ADDRESS WORKERS ROUNDS\n"
    "       kmeans work  IMAGES ADDRESS WORKERS RANK\n"
    "       kmeans alone IMAGES ROUNDS\n"
    "IMAGES is an IDX file, such as /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz.\n"
    "Progress goes to standard error, and the centroids, one a line, to standard output.\n";

/// Time enough to restart a worker by hand.
constexpr std::chrono::minutes round_limit{10};

/// With the number of workers, so that one that has split the images otherwise can say so.
using Input = std::pair<std::uint64_t, Centroids>;

std::size_t whole_number(const std::string& text) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw std::runtime_error{"'" + text + "' is not a whole number below 2^32"};
  }
  return number;
}

void iterate(Centroids centroids, std::size_t rounds,
             const std::function<Totals(const Centroids&)>& totals_for) {
  for (std::size_t round = 1; round <= rounds; ++round) {
    const Totals totals = totals_for(centroids);
    kmeans::move_to_means(centroids, totals);
    std::cerr << "round " << round << " of " << rounds << ": squared distance " << std::fixed
              << std::setprecision(3) << totals.squared_distance << '\n';
  }
  const std::size_t size = centroids.size() / kmeans::clusters;
  std::cout << std::setprecision(std::numeric_limits<double>::max_digits10);
  for (std::size_t at = 0; at < centroids.size(); ++at) {
    std::cout << centroids[at] << ((at + 1) % size == 0 ? '\n' : ' ');
  }
  if (!std::cout.flush()) throw std::runtime_error{"cannot write the centroids"};
}

void lead(const std::string& path, const std::string& address, std::size_t workers,
          std::size_t count) {
  Centroids first = kmeans::first_centroids(kmeans::read_images(path, 0, 1, kmeans::clusters));
  towpath::Bus bus;
  towpath::Rounds<Input, Totals> rounds{bus, "kmeans", {.workers = workers}};
  const std::string bound = bus.listen(address);
  std::cerr << "waiting for workers at " << bound << '\n';
  iterate(std::move(first), count, [&](const Centroids& centroids) {
    return rounds.run({workers, centroids}, kmeans::combine, round_limit).get();
  });
  rounds.stop().or_throw();
}

void work(const std::string& path, const std::string& address, std::size_t workers,
          std::size_t rank) {
  if (rank >= workers) throw std::runtime_error{"RANK must be from 0 to WORKERS - 1"};
  const kmeans::Images share = kmeans::read_images(path, rank, workers);
  const towpath::ThreadPool pool{1};
  towpath::Bus bus;
  bus.connect(address);
  const auto map = [&](const Input& input) {
    if (input.first != workers) throw std::runtime_error{"its WORKERS differs from the leader's"};
    std::cerr << "rank " << rank << " is assigning " << share.count << " images\n";
    return kmeans::assign(share, input.second);
  };
  towpath::join_rounds<Input, Totals>(bus, "kmeans", rank, pool, map).get();
}

void alone(const std::string& path, std::size_t rounds) {
  const kmeans::Images images = kmeans::read_images(path);
  iterate(kmeans::first_centroids(images), rounds,
          [&](const Centroids& centroids) { return kmeans::assign(images, centroids); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (words.size() == 5 && (words[0] == "lead" || words[0] == "work")) {
    (words[0] == "lead" ? lead : work)(words[1], words[2], whole_number(words[3]),
                                       whole_number(words[4]));
  } else if (words.size() == 3 && words[0] == "alone") {
    alone(words[1], whole_number(words[2]));
  } else {
    std::cerr << usage;
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "kmeans: " << error.what() << '\n';
  return 1;
}
