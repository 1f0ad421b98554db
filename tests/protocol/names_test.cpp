#include "protocol/wire/names.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace towpath::protocol {
namespace {

TEST(Names, AreDottedWordsOfAnyOtherBytes) {
  for (const char* name : {"a", "orders.eu", "tx_raw", "a-b/c:d", "größe.µ"}) {
    EXPECT_TRUE(check_name("topic", name)) << name;
    EXPECT_TRUE(check_pattern(name)) << name;
  }
  for (const char* name : {"", ".", "a.", ".a", "a..b", "a b", "a\n", "a\x7F", "a*", "a.b>"}) {
    EXPECT_EQ(check_name("topic", name).code(), Errc::invalid_argument) << name;
    EXPECT_EQ(check_pattern(name).code(), Errc::invalid_argument) << name;
  }
  EXPECT_FALSE(check_name("topic", std::string_view{"a\0b", 3}));
}

TEST(Names, OnlyPatternsHaveWildcards) {
  for (const char* pattern : {"*", ">", "a.*", "*.b", "a.*.>", "*.*"}) {
    EXPECT_TRUE(check_pattern(pattern)) << pattern;
    EXPECT_FALSE(check_name("topic", pattern)) << pattern;
  }
  EXPECT_FALSE(check_pattern("a.>.b"));
}

TEST(Names, AnErrorQuotesTheNameSafely) {
  EXPECT_EQ(check_name("group", "a\x1B").error().message(),
            R"(the group "a\x1b" holds white space or a control character; )"
            "separate its words with dots");
}

TEST(Patterns, MatchWholeSegmentsAndAreFoundByTheirStems) {
  const std::vector<std::string_view> topics{"t", "tx", "tx_raw", "tx.a", "tx.a.b", "rx.a"};
  const std::map<std::string_view, std::vector<std::string_view>> expected{
      {"tx", {"tx"}},
      {"tx.a", {"tx.a"}},
      {"*", {"t", "tx", "tx_raw"}},
      {"tx.*", {"tx.a"}},
      {"tx.>", {"tx.a", "tx.a.b"}},
      {"*.a", {"tx.a", "rx.a"}},
      {"*.*.>", {"tx.a.b"}},
      {">", topics}};
  for (const auto& [pattern, wanted] : expected) {
    std::vector<std::string_view> found;
    for (const std::string_view topic : topics) {
      if (!matches(pattern, topic)) continue;
      found.push_back(topic);
      EXPECT_EQ(std::ranges::count(stems_for(topic), stem(pattern)), 1) << pattern << ' ' << topic;
    }
    EXPECT_EQ(found, wanted) << pattern;
  }
}

TEST(Names, ThatAreNearMisses) {
  for (const char* wanted : {"invoice.new", "Invoices.New", "invoices_new", "invoice.*", "invoices",
                             "invoices.new.>", "new", "invoices.nwe", "shop.invoices.new"}) {
    EXPECT_TRUE(is_near_miss(wanted, "invoices.new")) << wanted;
  }
  for (const char* wanted : {"invoices.new", "invoices.*", "invoices.paid", "orders.*", "n"}) {
    EXPECT_FALSE(is_near_miss(wanted, "invoices.new")) << wanted;
  }
  EXPECT_FALSE(is_near_miss("a", "b"));
}

}  // namespace
}  // namespace towpath::protocol
