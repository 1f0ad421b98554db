#include <algorithm>
#include <cstdlib>
#include <limits>
#include <new>
#include <towpath/codecs/writer.hpp>

namespace towpath {

Writer::~Writer() { std::free(begin_); }

void Writer::grow(std::size_t count) {
  const std::size_t used = size();
  if (count > std::numeric_limits<std::size_t>::max() / 2 - used) throw std::bad_alloc{};
  const auto doubled = 2 * static_cast<std::size_t>(end_ - begin_);
  const std::size_t capacity = std::max({used + count, doubled, std::size_t{256}});
  // realloc moves a large block by remapping its pages.
  auto* grown = static_cast<std::byte*>(std::realloc(begin_, capacity));
  if (grown == nullptr) throw std::bad_alloc{};
  begin_ = grown;
  at_ = grown + used;
  end_ = grown + capacity;
}

}  // namespace towpath
