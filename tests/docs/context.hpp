#pragma once

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <towpath/codecs/dynamic.hpp>
#include <towpath/towpath.hpp>
#include <vector>

#include "order_towpath.hpp"
#include "reading_towpath.hpp"

// What the snippets in the docs leave to the reader. They are compiled, not linked.

using namespace std::chrono_literals;

extern towpath::Bus bus;
extern towpath::ThreadPool pool;

void charge(std::int64_t cents);

/// Defined by the first snippets of the README and of the codecs page.
struct Order;
struct Trade;

namespace guide_page {
void record(const std::string& entry);
void commit(std::span<towpath::Delivery<Order>> rows);
void log(const std::string& line);
}  // namespace guide_page

namespace codecs_page {
extern int descriptor;
extern const Trade& first;
void use(const Trade& trade);
}  // namespace codecs_page

namespace calls_page {
using Query = std::string;
using Keys = std::vector<std::uint64_t>;
using Rows = std::vector<std::string>;
using Receipt = std::string;

extern towpath::Bus other_bus;
extern towpath::Client<Query, Keys> index;
extern std::map<std::uint64_t, towpath::Call<std::uint64_t, Receipt>> waiting;
extern std::uint64_t id;
extern Receipt receipt;
extern std::vector<int> numbers;
extern double x;
extern double mine;
extern std::uint32_t rank;
Rows fetch(const Keys& keys);
}  // namespace calls_page

namespace runtime_page {
struct Order {};
struct Trade {
  std::string account;
};

extern towpath::Channel<Order> orders;
extern towpath::Channel<std::string> results;
extern towpath::Channel<std::string> urls;
extern towpath::Channel<Trade> trades;
extern towpath::Channel<int> numbers;
extern towpath::Promise<std::size_t> promise;
extern towpath::Subscription<std::string> subscription;
extern asio::io_context io;
extern std::stop_token token;
extern std::string result;
extern std::size_t room;
extern bool running;

void index(const std::string& line);
void take(const towpath::Result<Order>& order);
void report_idle();
void log_rotation();
void apply(const Trade& trade);
void handler(const std::string& message);
towpath::Bytes load(const std::string& path, const std::stop_token& stop);
towpath::Future<void> fetch_async(const std::string& url);
}  // namespace runtime_page

namespace metrics_page {
struct Response {
  void set_content(const std::string& body, const std::string& type);
};
extern Response response;
}  // namespace metrics_page

namespace recording_page {
extern std::stop_token stop_token;
}  // namespace recording_page
