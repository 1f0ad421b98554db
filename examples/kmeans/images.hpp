#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kmeans {

struct Images {
  std::size_t count = 0;
  std::size_t pixels_each = 0;
  std::vector<std::uint8_t> pixels;

  [[nodiscard]] std::span<const std::uint8_t> operator[](std::size_t index) const {
    return std::span{pixels}.subspan(index * pixels_each, pixels_each);
  }
};

/// Reads part `share` of `shares` of an IDX file of images, gzipped or not, and at most `most` of
/// them. Throws if the file is anything else.
Images read_images(const std::string& path, std::size_t share = 0, std::size_t shares = 1,
                   std::size_t most = SIZE_MAX);

}  // namespace kmeans
