#include "clusters.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace kmeans {
namespace {

double brightness(std::uint8_t pixel) { return pixel / 255.0; }

double squared_gap(double left, double right) { return (left - right) * (left - right); }

}  // namespace

Centroids first_centroids(const Images& images) {
  if (images.count < clusters) throw std::runtime_error{"the file needs at least ten images"};
  Centroids centroids(clusters * images.pixels_each);
  std::ranges::transform(std::span{images.pixels}.first(centroids.size()), centroids.begin(),
                         brightness);
  return centroids;
}

Totals assign(const Images& images, const Centroids& centroids) {
  const std::size_t size = images.pixels_each;
  if (centroids.size() != clusters * size) {
    throw std::runtime_error{"this worker's images have another size; give all the same file"};
  }
  Totals totals{std::vector<double>(centroids.size()), std::vector<std::uint64_t>(clusters)};
  std::vector<double> image(size);
  std::array<double, clusters> distances{};
  for (std::size_t index = 0; index < images.count; ++index) {
    std::ranges::transform(images[index], image.begin(), brightness);
    for (std::size_t cluster = 0; cluster < clusters; ++cluster) {
      distances[cluster] = std::transform_reduce(
          image.begin(), image.end(), &centroids[cluster * size], 0.0, std::plus{}, squared_gap);
    }
    const auto nearest =
        static_cast<std::size_t>(std::ranges::min_element(distances) - distances.begin());
    double* sum = &totals.sums[nearest * size];
    std::transform(image.begin(), image.end(), sum, sum, std::plus{});
    ++totals.counts[nearest];
    totals.squared_distance += distances[nearest];
  }
  return totals;
}

Totals combine(Totals left, const Totals& right) {
  std::ranges::transform(left.sums, right.sums, left.sums.begin(), std::plus{});
  std::ranges::transform(left.counts, right.counts, left.counts.begin(), std::plus{});
  left.squared_distance += right.squared_distance;
  return left;
}

void move_to_means(Centroids& centroids, const Totals& totals) {
  const std::size_t size = centroids.size() / clusters;
  for (std::size_t at = 0; at < centroids.size(); ++at) {
    const std::uint64_t count = totals.counts.at(at / size);
    if (count != 0) centroids[at] = totals.sums.at(at) / static_cast<double>(count);
  }
}

}  // namespace kmeans
