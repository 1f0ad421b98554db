#pragma once

#include <towpath/codecs.hpp>
#include <vector>

#include "images.hpp"

namespace kmeans {

inline constexpr std::size_t clusters = 10;

/// Each cluster's mean image, one after another, with pixels from 0 to 1.
using Centroids = std::vector<double>;

/// What some images come to, when each goes to its nearest centroid.
struct Totals {
  std::vector<double> sums;
  std::vector<std::uint64_t> counts;
  double squared_distance = 0;
};

/// The first images themselves.
Centroids first_centroids(const Images& images);
/// The map, the reduce and the update.
Totals assign(const Images& images, const Centroids& centroids);
Totals combine(Totals left, const Totals& right);
void move_to_means(Centroids& centroids, const Totals& totals);

}  // namespace kmeans

template <>
struct towpath::DefaultCodec<kmeans::Totals> {
  static constexpr auto make() {
    using kmeans::Totals;
    return codecs::fields(&Totals::sums, &Totals::counts, &Totals::squared_distance);
  }
};
