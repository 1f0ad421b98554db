#include "images.hpp"

#include <arpa/inet.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

namespace kmeans {

Images read_images(const std::string& path, std::size_t share, std::size_t shares,
                   std::size_t most) {
  constexpr std::uint32_t bytes_in_three_dimensions = 0x0803;
  constexpr std::size_t most_pixels_each = std::size_t{1} << 20;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.c_str(), "rb"), gzclose};
  if (!file) {
    throw std::runtime_error{"cannot open " + path +
                             "; Debian's dataset-fashion-mnist has suitable files"};
  }
  std::array<std::uint32_t, 4> head{};
  const bool has_head = gzfread(head.data(), sizeof head, 1, file.get()) == 1;
  const std::size_t total = ntohl(head[1]);
  const std::size_t pixels_each = std::size_t{ntohl(head[2])} * ntohl(head[3]);
  if (!has_head || ntohl(head[0]) != bytes_in_three_dimensions || pixels_each == 0 ||
      pixels_each > most_pixels_each) {
    throw std::runtime_error{path + " is not an IDX file of images; use an *-images-idx3-ubyte"};
  }

  const std::size_t first = total * share / shares;
  Images images{std::min(total * (share + 1) / shares - first, most), pixels_each, {}};
  gzseek(file.get(), static_cast<z_off_t>(first * pixels_each), SEEK_CUR);
  // One at a time, so that memory follows the file's size and not its header's claim.
  for (std::size_t index = 0; index < images.count; ++index) {
    images.pixels.resize((index + 1) * pixels_each);
    if (gzfread(&images.pixels[index * pixels_each], pixels_each, 1, file.get()) != 1) {
      throw std::runtime_error{path + " is damaged or cut short; fetch it again"};
    }
  }
  return images;
}

}  // namespace kmeans
