#pragma once

#include <bit>
#include <cmath>
#include <random>
#include <towpath/codecs/detail/members.hpp>

#include "plain_structs.hpp"

namespace plain {

/// Fills the structs of plain_structs.hpp, with a liking for extremes and for awkward text.
class RandomValues {
 public:
  explicit RandomValues(std::uint64_t seed) : random_{seed} {}

  template <typename T>
  T make() {
    T value{};
    fill(value);
    return value;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  template <typename T>
  T one_of(std::initializer_list<T> values) {
    return std::data(values)[below(values.size())];
  }

  void fill(bool& value) { value = below(2) == 0; }
  template <std::integral T>
  void fill(T& value) {
    using Limits = std::numeric_limits<T>;
    const auto any = static_cast<T>(random_() >> below(64));
    value = one_of({any, any, static_cast<T>(~any), Limits::min(), Limits::max()});
  }
  template <std::floating_point T>
  void fill(T& value) {
    using Limits = std::numeric_limits<T>;
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const auto any = std::bit_cast<T>(static_cast<Bits>(random_()));
    value = one_of({any, any, any, static_cast<T>(make<std::int64_t>()), -T{}, Limits::max(),
                    Limits::denorm_min(), -Limits::infinity()});
    if (std::isnan(value)) value = 0;
  }
  void fill(std::string& value) {
    for (std::size_t count = below(4); count > 0; --count) {
      value += one_of<std::string>({"a", "7", "NaN", "\"\\", "\n", "é", "\U0001F600", "\u2028",
                                    std::string(1, make<char>()), std::string(1, '\0')});
    }
  }
  void fill(std::byte& value) { value = std::byte{make<std::uint8_t>()}; }
  void fill(Colour& value) { value = static_cast<Colour>(below(3)); }
  void fill(Code& value) { value = one_of({Code::failed, Code{}, Code::missing, Code::far}); }
  void fill(Side& value) { value = one_of({buy, sell}); }
  void fill(Bare& value) { value = one_of({low, middle, high}); }
  void fill(Rights& value) { value = one_of({Rights::own, Rights::read | Rights::write}); }
  void fill(Ticket& value) { value = Ticket{make<std::uint64_t>()}; }
  void fill(std::chrono::year_month_day& value) {
    value = std::chrono::sys_days{std::chrono::days{make<std::int16_t>()}};
  }
  template <typename Rep, typename Period>
  void fill(std::chrono::duration<Rep, Period>& value) {
    value = std::chrono::duration<Rep, Period>{make<Rep>()};
  }
  template <typename C, typename D>
  void fill(std::chrono::time_point<C, D>& value) {
    value = std::chrono::time_point<C, D>{make<D>()};
  }
  template <typename T>
  void fill(std::vector<T>& values) {
    for (std::size_t count = below(4); count > 0; --count) values.push_back(make<T>());
  }
  template <typename T, std::size_t size>
  void fill(std::array<T, size>& values) {
    for (T& value : values) fill(value);
  }
  template <typename Map, typename Key = typename Map::key_type>
  void fill(Map& map) {
    for (std::size_t count = below(3); count > 0; --count) fill(map[make<Key>()]);
  }
  template <typename First, typename Second>
  void fill(std::pair<First, Second>& pair) {
    fill(pair.first);
    fill(pair.second);
  }
  template <typename T>
  void fill(std::optional<T>& value) {
    if (below(3) != 0) value.emplace(make<T>());
  }
  template <typename... T>
  void fill(std::variant<T...>& value) {
    value = one_of<std::variant<T...>>({make<T>()...});
  }
  template <typename T>
    requires std::is_aggregate_v<T>
  void fill(T& value) {
    fill_members(towpath::detail::Binding<towpath::detail::member_count<T>>::places(value));
  }
  template <std::size_t... index, typename... M>
  void fill_members(
      [[maybe_unused]] towpath::detail::MemberPlaces<std::index_sequence<index...>, M...> places) {
    (fill(const_cast<M&>(*towpath::detail::place_at<index>(places).at)), ...);
  }

  std::mt19937_64 random_;
};

}  // namespace plain
