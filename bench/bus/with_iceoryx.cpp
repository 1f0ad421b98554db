// iceoryx without loss: loaned chunks, a publisher that waits for a full queue, and a subscriber
// that sleeps in a wait set. Its daemon has the default pools.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "bus/contenders.hpp"
#include "bus/payloads.hpp"

extern "C" {
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <iceoryx_binding_c/wait_set.h>
}

namespace bench {
namespace {

/// In place of a payload's number.
constexpr std::uint64_t end_of_stream = ~std::uint64_t{0};

void run_roudi(Board& board) {
  const pid_t daemon = fork();
  require(daemon >= 0, "a process can be started");
  if (daemon == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    execl(ICEORYX_DAEMON, ICEORYX_DAEMON, "--log-level", "off", nullptr);
    _exit(1);
  }
  board.done.wait(2);
  kill(daemon, SIGKILL);
  waitpid(daemon, nullptr, 0);
  unlink("/tmp/roudi");
}

/// Waits for the daemon.
void join_iceoryx(const char* name) {
  iox_set_loglevel(Iceoryx_LogLevel_Off);
  iox_runtime_init(name);
}

void publish_chunks(Board& board, std::size_t size) {
  join_iceoryx("producer");
  iox_pub_options_t options;
  iox_pub_options_init(&options);
  options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
  iox_pub_storage_t storage;
  iox_pub_t publisher = iox_pub_init(&storage, "bench", "bench", "bench", &options);
  while (!iox_pub_has_subscribers(publisher)) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  board.ready.wait();
  const auto send = [&](std::string_view payload) {
    void* chunk = nullptr;
    require(iox_pub_loan_chunk(publisher, &chunk, static_cast<std::uint32_t>(size)) ==
                AllocationResult_SUCCESS,
            "a chunk can be had");
    std::memcpy(chunk, payload.data(), payload.size());
    iox_pub_publish_chunk(publisher, chunk);
  };
  Payloads{size}.send_views(board, send);
  send({reinterpret_cast<const char*>(&end_of_stream), sizeof end_of_stream});
  board.done.post();
}

void take_chunks(Board& board, std::size_t size) {
  join_iceoryx("consumer");
  iox_sub_options_t options;
  iox_sub_options_init(&options);
  options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
  options.queueCapacity = size > Payloads::largest_string ? 16 : 256;  // as its pools allow
  iox_sub_storage_t storage;
  iox_sub_t subscriber = iox_sub_init(&storage, "bench", "bench", "bench", &options);
  iox_ws_storage_t set_storage;
  iox_ws_t set = iox_ws_init(&set_storage);
  iox_ws_attach_subscriber_state(set, subscriber, SubscriberState_HAS_DATA, 0, nullptr);
  board.ready.post();

  Reading reading;
  for (;;) {
    const void* chunk = nullptr;
    if (iox_sub_take_chunk(subscriber, &chunk) != ChunkReceiveResult_SUCCESS) {
      iox_notification_info_t notice = nullptr;
      std::uint64_t missed = 0;
      iox_ws_wait(set, &notice, 1, &missed);
      continue;
    }
    if (std::memcmp(chunk, &end_of_stream, sizeof end_of_stream) == 0) break;
    reading.add(checksum({static_cast<const char*>(chunk), size}));
    iox_sub_release_chunk(subscriber, chunk);
  }
  reading.post(board);
  board.done.post();
}

}  // namespace

Contender iceoryx_stream(std::size_t size) {
  return {"iceoryx", [=](Board& board) { publish_chunks(board, size); },
          [=](Board& board) { take_chunks(board, size); }, run_roudi};
}

}  // namespace bench
