// Raw ZeroMQ, with one ZeroMQ message for each payload. An empty message ends the stream.
#include <condition_variable>
#include <deque>
#include <thread>
#include <zmq.hpp>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

template <typename Send>
void push(Board& board, Send send) {
  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::push};
  socket.bind(board.free_address());
  board.announce(socket.get(zmq::sockopt::last_endpoint));
  socket.send(zmq::str_buffer("hello"));  // so that the clock starts once the link is up
  board.ready.wait();
  send(socket);
  socket.send(zmq::message_t{}, zmq::send_flags::none);
  board.done.wait();  // over ipc, closing can lose what has not been read
}

template <typename Use>
void receive_each(zmq::socket_t& socket, Use use) {
  for (zmq::message_t message; socket.recv(message) && !message.empty();) use(message);
}

template <typename Use>
void pull(Board& board, Use use, const std::function<void()>& at_end) {
  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::pull};
  socket.connect(board.address());
  zmq::message_t hello;
  require(socket.recv(hello).has_value(), "the link comes up");
  board.ready.post();
  receive_each(socket, use);
  at_end();
  board.done.post();
}

void pull_and_read(Board& board) {
  Reading reading;
  pull(
      board,
      [&](const zmq::message_t& message) { reading.add(checksum(message.to_string_view())); },
      [&] { reading.post(board); });
}

void send_copies(Board& board, zmq::socket_t& socket, std::size_t size) {
  Payloads{size}.send_views(board, [&](std::string_view view) { socket.send(zmq::buffer(view)); });
}

/// The queue that people put between a socket and their workers.
class MutexQueue {
 public:
  void push(zmq::message_t message) {
    std::unique_lock lock{mutex_};
    has_room_.wait(lock, [&] { return messages_.size() < 1024; });
    messages_.push_back(std::move(message));
    lock.unlock();
    has_message_.notify_one();
  }
  zmq::message_t pop() {
    std::unique_lock lock{mutex_};
    has_message_.wait(lock, [&] { return !messages_.empty(); });
    zmq::message_t message = std::move(messages_.front());
    messages_.pop_front();
    lock.unlock();
    has_room_.notify_one();
    return message;
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_message_;
  std::deque<zmq::message_t> messages_;
};

}  // namespace

Contender zeromq_stream(std::size_t size) {
  return {"ZeroMQ",
          [=](Board& board) {
            push(board, [&](zmq::socket_t& socket) { send_copies(board, socket, size); });
          },
          pull_and_read};
}

Contender zeromq_zero_copy(std::size_t size) {
  return {"ZeroMQ, zero-copy",
          [=](Board& board) {
            Payloads payloads{size};  // outlives the context, and so every message
            push(board, [&](zmq::socket_t& socket) {
              payloads.send_buffers(board, [&](const towpath::SharedBytes& buffer) {
                socket.send(zmq::message_t{const_cast<std::byte*>(buffer.data()), size, nullptr},
                            zmq::send_flags::none);
              });
            });
          },
          pull_and_read};
}

Contender zeromq_with_workers(std::size_t size) {
  return {"ZeroMQ, queue and workers", zeromq_stream(size).produce, [](Board& board) {
            Reading reading;
            MutexQueue queue;
            std::vector<std::jthread> workers(2);
            for (std::jthread& worker : workers) {
              worker = std::jthread{[&] {
                for (zmq::message_t next = queue.pop(); !next.empty(); next = queue.pop()) {
                  reading.add(checksum(next.to_string_view()));
                }
              }};
            }
            pull(
                board, [&](zmq::message_t& message) { queue.push(std::move(message)); },
                [&] {
                  for (std::size_t i = 0; i < workers.size(); ++i) queue.push({});
                  workers.clear();
                  reading.post(board);
                });
          }};
}

Contender zeromq_fan_out(std::size_t size, int subscribers) {
  return {"ZeroMQ XPUB/SUB, no drops",
          [=](Board& board) {
            zmq::context_t context;
            zmq::socket_t socket{context, zmq::socket_type::xpub};
            socket.set(zmq::sockopt::xpub_nodrop, true);
            socket.set(zmq::sockopt::xpub_verbose, true);
            socket.bind(board.free_address());
            board.announce(socket.get(zmq::sockopt::last_endpoint));
            for (int i = 0; i < subscribers; ++i) {
              zmq::message_t subscription;
              require(socket.recv(subscription).has_value(), "each subscriber subscribes");
            }
            send_copies(board, socket, size);
            socket.send(zmq::message_t{}, zmq::send_flags::none);
            board.done.wait(subscribers);
          },
          [](Board& board) {
            Reading reading;
            zmq::context_t context;
            zmq::socket_t socket{context, zmq::socket_type::sub};
            socket.set(zmq::sockopt::subscribe, "");
            socket.connect(board.address());
            receive_each(socket, [&](const zmq::message_t& message) {
              reading.add(checksum(message.to_string_view()));
            });
            reading.post(board);
            board.done.post();
          }};
}

Contender zeromq_flights() {
  return {"ZeroMQ",
          [](Board& board) {
            push(board, [&](zmq::socket_t& socket) {
              flatbuffers::FlatBufferBuilder builder;
              send_for_a_while(board, 64, [&](std::uint64_t number) {
                builder.Clear();
                builder.Finish(build_flight(builder, number));
                socket.send(zmq::const_buffer{builder.GetBufferPointer(), builder.GetSize()});
                return flight_checksum(number);
              });
            });
          },
          [](Board& board) {
            Reading reading;
            std::vector<std::uint8_t> aligned;  // small frames lie at any address
            const auto read = [&](const zmq::message_t& message) {
              const auto* bytes = message.data<std::uint8_t>();
              aligned.assign(bytes, bytes + message.size());
              flatbuffers::Verifier verifier{aligned.data(), aligned.size()};
              require(verifier.VerifyBuffer<Flight>(nullptr), "each flight verifies");
              reading.add(checksum(*flatbuffers::GetRoot<Flight>(aligned.data())));
            };
            pull(board, read, [&] { reading.post(board); });
          }};
}

Contender zeromq_steady() {
  return {"ZeroMQ",
          [](Board& board) {
            push(board, [](zmq::socket_t& socket) {
              send_steadily([&](const std::string& text) { socket.send(zmq::buffer(text)); });
            });
          },
          [](Board& board) {
            Delays delays;
            pull(
                board, [&](const zmq::message_t& message) { delays.add(message.to_string_view()); },
                [&] { delays.post(board); });
          }};
}

}  // namespace bench
