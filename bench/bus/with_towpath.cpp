// Default options throughout, and every message settled by a pool's handler.
#include <towpath/towpath.hpp>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

template <typename T, typename Send>
void publish(Board& board, int subscribers, Send send) {
  towpath::Bus bus;
  board.announce(bus.listen(board.free_address()));
  auto publisher = bus.publisher<T>("bench");
  publisher.wait_for_subscribers(static_cast<std::size_t>(subscribers)).or_throw();
  publisher.flush().or_throw();  // so that the roll call is not timed
  if constexpr (std::invocable<Send, decltype(publisher), towpath::Bus>) {
    send(publisher, bus);
  } else {
    send(publisher);
  }
  publisher.finish().or_throw();
  board.mark_end();
}

template <typename T, typename Handler>
void drain_all(Board& board, Handler handler, const std::string& group = "") {
  towpath::Bus bus;
  towpath::ThreadPool pool;
  auto drained = pool.drain(bus.subscribe<T>("bench", {.group = group}), handler);
  bus.connect(board.address());
  drained.get();
}

template <typename T, typename Sum>
void read_all(Board& board, Sum sum, const std::string& group = "") {
  Reading reading;
  drain_all<T>(board, [&](const T& value) { reading.add(sum(value)); }, group);
  reading.post(board);
}

}  // namespace

Contender towpath_stream(std::size_t size, int subscribers) {
  using towpath::SharedBytes;
  if (size > Payloads::largest_string) {
    return {"Towpath",
            [=](Board& board) {
              publish<SharedBytes>(board, subscribers, [&](const auto& publisher) {
                Payloads{size}.send_buffers(
                    board, [&](const SharedBytes& buffer) { publisher.send(buffer).or_throw(); });
              });
            },
            [](Board& board) {
              read_all<SharedBytes>(board, [](const SharedBytes& bytes) {
                return checksum(towpath::as_text(bytes));
              });
            }};
  }
  return {"Towpath",
          [=](Board& board) {
            publish<std::string>(board, subscribers, [&](const auto& publisher) {
              Payloads{size}.send_strings(
                  board, [&](const std::string& text) { publisher.send(text).or_throw(); });
            });
          },
          [](Board& board) {
            read_all<std::string>(board, [](const std::string& text) { return checksum(text); });
          }};
}

Contender towpath_borrowed(std::size_t size) {
  const auto produce = [=](Board& board) {
    publish<towpath::SharedBytes>(board, 1, [&](const auto& publisher, const towpath::Bus& bus) {
      Payloads{size}.send_views(board, [&](std::string_view payload) {
        towpath::Buffer buffer = bus.borrow(size);
        std::memcpy(buffer.data(), payload.data(), size);
        publisher.send(std::move(buffer).share()).or_throw();
      });
    });
  };
  return {"Towpath, borrowed", produce, towpath_stream(size).consume};
}

Contender towpath_group(std::size_t keys, int members) {
  const auto produce = [=](Board& board) {
    std::vector<towpath::Headers> headers;
    headers.reserve(keys);
    for (std::size_t key = 0; key < keys; ++key) headers.push_back({.key = std::to_string(key)});
    publish<std::string>(board, members, [&](const auto& publisher) {
      std::size_t next = 0;
      Payloads{64}.send_strings(board, [&](const std::string& text) {
        if (next == keys) next = 0;
        (keys == 0 ? publisher.send(text) : publisher.send(text, headers[next++])).or_throw();
      });
    });
  };
  return {keys == 0 ? "Without keys" : "Towpath",
          produce,
          [](Board& board) {
            read_all<std::string>(
                board, [](const std::string& text) { return checksum(text); }, "workers");
          },
          {},
          true};
}

Contender towpath_flights() {
  return {
      "Towpath",
      [](Board& board) {
        publish<Flight>(board, 1, [&](const auto& publisher) {
          send_for_a_while(board, 64, [&](std::uint64_t number) {
            publisher.send([&](auto& builder) { return build_flight(builder, number); }).or_throw();
            return flight_checksum(number);
          });
        });
      },
      [](Board& board) {
        read_all<Flight>(board, [](const Flight& flight) { return checksum(flight); });
      }};
}

Contender towpath_steady() {
  return {"Towpath",
          [](Board& board) {
            publish<std::string>(board, 1, [](const auto& publisher) {
              send_steadily([&](const std::string& text) { publisher.send(text).or_throw(); });
            });
          },
          [](Board& board) {
            Delays delays;
            std::mutex mutex;
            drain_all<std::string>(board, [&](const std::string& text) {
              const std::lock_guard lock{mutex};
              delays.add(text);
            });
            delays.post(board);
          }};
}

}  // namespace bench
