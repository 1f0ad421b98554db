#include <towpath/towpath.hpp>

#include "calls/contenders.hpp"

namespace bench {
namespace {

class TowpathCaller final : public EchoCaller {
 public:
  explicit TowpathCaller(const std::string& address) { bus_.connect(address); }

  void call() override { check(start()); }

  void pipeline(std::size_t count, std::size_t window) override {
    std::vector<towpath::Future<std::string>> replies(window);
    for (std::size_t index = 0; index < count + window; ++index) {
      towpath::Future<std::string>& reply = replies[index % window];
      if (reply.valid()) check(std::move(reply));
      reply = index < count ? start() : towpath::Future<std::string>{};
    }
  }

 private:
  towpath::Future<std::string> start() {
    return client_.call(call_payload, std::chrono::seconds{30});
  }
  static void check(towpath::Future<std::string> reply) {
    require(std::move(reply).get() == call_payload, "the reply is the request");
  }

  towpath::Bus bus_;
  towpath::Client<std::string, std::string> client_ = bus_.client<std::string, std::string>("echo");
};

}  // namespace

CallContender towpath_calls(bool run_inline) {
  return {run_inline ? "Towpath inline" : "Towpath pool",
          [run_inline](Board& board) {
            const towpath::ThreadPool pool;
            towpath::Bus bus;
            const towpath::Server server = bus.serve<std::string, std::string>(
                "echo", pool, [](std::string text) { return text; }, {.run_inline = run_inline});
            board.announce(bus.listen(board.free_address()));
            board.done.wait();
          },
          [](const std::string& address) { return std::make_unique<TowpathCaller>(address); }};
}

}  // namespace bench
