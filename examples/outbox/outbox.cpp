// A shop that accepts orders whether or not billing is running, and loses none to a crash or a
// power cut. Either side may be started first, killed, and started again.
//
//   outbox take orders.store ipc://shop      type lines such as "ada 1250"
//   outbox bill ipc://shop
//
// An order that billing rejects stays in the store as a dead letter:
//
//   towpath store dead orders.store
#include <cstdint>
#include <iostream>
#include <sstream>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

namespace {

struct Order {
  std::string customer;
  std::int64_t cents = 0;
};

void take(const std::string& folder, const std::string& address) {
  towpath::Bus bus;
  // Naming the group has orders kept for it even before it has first come.
  auto orders = bus.publisher<Order>("orders", {.required_groups = {"billing"}, .store = folder});
  bus.listen(address);

  for (std::string line; std::getline(std::cin, line);) {
    Order order;
    std::istringstream words{line};
    if (!(words >> order.customer >> order.cents) || !(words >> std::ws).eof()) {
      std::cerr << "expected a name and whole cents, found: " << line << '\n';
      continue;
    }
    // `send` alone survives a crash. A promise to a customer should survive a power cut too.
    orders.send_stored(order, {.key = order.customer}).get();
    std::cout << "accepted order " << orders.stored() << '\n' << std::flush;
  }
  // What billing has not handled goes out at the next start. A last rejection is a dead letter.
  const towpath::Status closed = orders.close();
  if (closed.code() != towpath::Errc::undelivered) closed.or_throw();
}

void bill(const std::string& address) {
  const std::stop_token terminated = towpath::termination_token();
  towpath::Bus bus;
  bus.connect(address);
  auto orders = bus.subscribe<Order>("orders", {.group = "billing", .producers = 0});

  // After a crash an order may come again, under the same id. Store that with the charge, as
  // examples/sqlite_writer does, to charge only once.
  const auto charge = [](const Order& order, const towpath::MessageInfo& info) -> towpath::Status {
    if (order.cents <= 0) return towpath::Error{towpath::Errc::rejected, "nothing to charge"};
    std::cout << "order " << info.id().sequence << ": " << order.customer << " pays " << order.cents
              << (info.redelivered() ? " (perhaps a repeat)\n" : "\n") << std::flush;
    return std::cout ? towpath::Status{} : towpath::Error{towpath::Errc::io_error, "cannot write"};
  };
  towpath::ThreadPool pool{1};
  auto done = pool.drain(orders, charge);
  static_cast<void>(done.wait(terminated));
  bus.close().or_throw();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (words.size() == 3 && words[0] == "take") {
    take(words[1], words[2]);
  } else if (words.size() == 2 && words[0] == "bill") {
    bill(words[1]);
  } else {
    std::cerr << "usage: outbox take FOLDER ADDRESS | bill ADDRESS\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "outbox: " << error.what() << '\n';
  return 1;
}
