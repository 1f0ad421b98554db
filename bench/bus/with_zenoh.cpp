// Zenoh without loss: two peers on loopback with no scouting, a publisher that blocks, and a
// callback. Large payloads are in its shared memory. An empty one ends the stream.
#include <netinet/in.h>
#include <unistd.h>
#include <zenoh.h>

#include <thread>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

namespace bench {
namespace {

/// As much as a Towpath publisher's budget.
constexpr std::size_t zenoh_pool_bytes = std::size_t{16} << 20;

std::string free_endpoint() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  require(bind(probe, name, size) == 0 && getsockname(probe, name, &size) == 0, "a port is free");
  close(probe);
  return "[\"tcp/127.0.0.1:" + std::to_string(ntohs(address.sin_port)) + "\"]";
}

z_owned_session_t open_session(const std::string& listen, const std::string& connect) {
  z_owned_config_t config;
  z_config_default(&config);
  for (const auto& [key, value] : {std::pair{"scouting/multicast/enabled", "false"},
                                   {"scouting/gossip/enabled", "false"},
                                   {"listen/endpoints", listen.c_str()},
                                   {"connect/endpoints", connect.c_str()}}) {
    require(zc_config_insert_json5(z_loan_mut(config), key, value) == Z_OK,
            "Zenoh takes a setting");
  }
  z_owned_session_t session;
  require(z_open(&session, z_move(config), nullptr) == Z_OK, "a Zenoh session opens");
  return session;
}

z_view_keyexpr_t bench_key() {
  z_view_keyexpr_t key;
  z_view_keyexpr_from_str(&key, "bench");
  return key;
}

void put_samples(Board& board, std::size_t size) {
  const std::string endpoint = free_endpoint();
  const z_owned_session_t session = open_session(endpoint, "[]");
  board.announce(endpoint);
  z_publisher_options_t options;
  z_publisher_options_default(&options);
  options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
  z_owned_publisher_t publisher;
  const z_view_keyexpr_t key = bench_key();
  require(z_declare_publisher(z_loan(session), &publisher, z_loan(key), &options) == Z_OK,
          "a Zenoh publisher can be made");
  z_owned_shm_provider_t pool;
  require(z_shm_provider_default_new(&pool, zenoh_pool_bytes) == Z_OK, "Zenoh has shared memory");
  for (z_matching_status_t status{}; !status.matching;) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    z_publisher_get_matching_status(z_loan(publisher), &status);
  }

  const auto send = [&](std::string_view payload) {
    z_owned_bytes_t bytes;
    if (payload.size() <= Payloads::largest_string) {
      z_bytes_copy_from_buf(&bytes, reinterpret_cast<const std::uint8_t*>(payload.data()),
                            payload.size());
    } else {
      z_buf_layout_alloc_result_t loan;
      z_shm_provider_alloc_gc_defrag_blocking(&loan, z_loan(pool), payload.size());
      require(loan.status == ZC_BUF_LAYOUT_ALLOC_STATUS_OK, "a Zenoh buffer can be had");
      std::memcpy(z_shm_mut_data_mut(z_loan_mut(loan.buf)), payload.data(), payload.size());
      z_bytes_from_shm_mut(&bytes, z_move(loan.buf));
    }
    require(z_publisher_put(z_loan(publisher), z_move(bytes), nullptr) == Z_OK, "a put succeeds");
  };
  Payloads{size}.send_views(board, send);
  send("");
  board.done.wait();
}

struct Samples {
  Reading reading;
  Semaphore ended;
  std::string joined;

  static void on_sample(z_loaned_sample_t* sample, void* context) {
    Samples& self = *static_cast<Samples*>(context);
    const z_loaned_bytes_t* const bytes = z_sample_payload(sample);
    if (z_bytes_is_empty(bytes)) return self.ended.post();
    if (z_view_slice_t view; z_bytes_get_contiguous_view(bytes, &view) == Z_OK) {
      return self.reading.add(checksum(
          {reinterpret_cast<const char*>(z_slice_data(z_loan(view))), z_slice_len(z_loan(view))}));
    }
    self.joined.resize(z_bytes_len(bytes));
    z_bytes_reader_t reader = z_bytes_get_reader(bytes);
    z_bytes_reader_read(&reader, reinterpret_cast<std::uint8_t*>(self.joined.data()),
                        self.joined.size());
    self.reading.add(checksum(self.joined));
  }
};

void take_samples(Board& board) {
  const z_owned_session_t session = open_session("[]", board.address());
  Samples samples;
  z_owned_closure_sample_t callback;
  z_closure_sample(&callback, Samples::on_sample, nullptr, &samples);
  z_owned_subscriber_t subscriber;
  const z_view_keyexpr_t key = bench_key();
  require(z_declare_subscriber(z_loan(session), &subscriber, z_loan(key), z_move(callback),
                               nullptr) == Z_OK,
          "a Zenoh subscriber can be made");
  samples.ended.wait();
  samples.reading.post(board);
  z_drop(z_move(subscriber));
  board.done.post();
}

}  // namespace

Contender zenoh_stream(std::size_t size) {
  return {"Zenoh", [=](Board& board) { put_samples(board, size); }, take_samples};
}

}  // namespace bench
