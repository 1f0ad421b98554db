#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <towpath/core/bytes.hpp>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>

namespace towpath {
namespace {

using namespace std::chrono_literals;

TEST(Result, HoldsAMoveOnlyValueOrAnError) {
  Result<std::unique_ptr<int>> result = std::make_unique<int>(3);
  EXPECT_EQ(result.code(), Errc::ok);
  EXPECT_EQ(**result, 3);
  result = Error{Errc::corrupt, "bad byte"}.with("offset", "7");
  EXPECT_EQ(result.status().code(), Errc::corrupt);
  EXPECT_EQ(result.error().detail("offset"), "7");
  EXPECT_THROW(result.or_throw(), Exception);
}

TEST(Result, ChainsOnlyOnSuccess) {
  const auto twice = [](int value) { return 2 * value; };
  EXPECT_EQ(Result<int>{4}.transform(twice).value(), 8);
  EXPECT_EQ(Result<int>{Errc::closed}.transform(twice).code(), Errc::closed);
  EXPECT_EQ(Result<int>{4}.and_then([](int) { return Status{Errc::refused}; }).code(),
            Errc::refused);
  EXPECT_EQ(Result<int>{Errc::closed}.or_else([](const Error&) { return 1; }).value(), 1);
}

TEST(Result, AnErrorIsNeverASuccess) {
  EXPECT_EQ(Result<int>{Errc::ok}.code(), Errc::failed);
  EXPECT_TRUE(Status{Errc::ok});
}

TEST(Error, RethrowsTheOriginalException) {
  const Error error = Error::from_exception(std::make_exception_ptr(std::out_of_range{"far"}));
  EXPECT_EQ(error.code(), Errc::failed);
  EXPECT_EQ(error.message(), "far");
  EXPECT_THROW(error.raise(), std::out_of_range);
}

TEST(SharedBytes, ASliceOutlivesItsSourceAndStopsAtTheEnd) {
  const SharedBytes tail = SharedBytes::copy_of(as_bytes("towpath")).slice(3, 100);
  EXPECT_EQ(as_text(tail), "path");
  EXPECT_TRUE(tail.slice(9).empty());
}

TEST(Wait, HugeLimitsNeverEndAndNegativeOnesTry) {
  EXPECT_EQ(Wait{}.deadline(), Time::max());
  EXPECT_EQ(Wait{std::chrono::hours::max()}.deadline(), Time::max());
  EXPECT_EQ(Wait{Duration::max() - 1h}.started().deadline() > Clock::now() + 1000h, true);
  EXPECT_TRUE(Wait{-1s}.is_try());
  EXPECT_TRUE(Wait{0s}.started().is_try());
}

TEST(Function, OwnsSmallAndLargeCallables) {
  const auto token = std::make_shared<int>(5);
  Function<int()> small = [token] { return *token; };
  Function<int()> large = [token, pad = std::array<int, 64>{1}] { return *token + pad[0]; };
  EXPECT_EQ(small(), 5);
  small = std::move(large);
  EXPECT_EQ(small(), 6);
  EXPECT_EQ(token.use_count(), 2);
}

TEST(Function, MadeFromAnEmptyCallableIsEmpty) {
  int (*pointer)() = nullptr;
  EXPECT_FALSE(Function<int()>{pointer});
  EXPECT_FALSE(Function<int()>{std::function<int()>{}});
  EXPECT_FALSE(Function<long()>{Function<int()>{}});
  pointer = [] { return 3; };
  EXPECT_EQ(Function<int()>{pointer}(), 3);
  EXPECT_EQ(Function<int()>{std::function<int()>{pointer}}(), 3);
}

}  // namespace
}  // namespace towpath
