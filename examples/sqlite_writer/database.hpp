#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

/// Just enough of SQLite for the example. Every failure throws.
class Database {
 public:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  explicit Database(const std::string& file) {
    sqlite3* opened = nullptr;
    const int code = sqlite3_open(file.c_str(), &opened);
    handle_.reset(opened);
    check(code);
    check(sqlite3_busy_timeout(opened, 60'000));
  }

  [[nodiscard]] Statement prepare(const char* sql) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql, -1, &prepared, nullptr));
    return {prepared, sqlite3_finalize};
  }

  /// Runs a statement with `values` for its question marks.
  template <typename... Values>
  void run(const Statement& statement, const Values&... values) {
    [[maybe_unused]] int place = 0;
    (check(bind(statement.get(), ++place, values)), ...);
    sqlite3_step(statement.get());
    check(sqlite3_reset(statement.get()));  // which gives the step's error
  }
  void run(const char* sql) { run(prepare(sql)); }

  /// Commits all that `work` does, or none of it.
  template <typename Work>
  void transaction(Work work) {
    run("BEGIN IMMEDIATE");
    try {
      work();
      run("COMMIT");
    } catch (...) {
      if (sqlite3_get_autocommit(handle_.get()) == 0) run("ROLLBACK");
      throw;
    }
  }

 private:
  static int bind(sqlite3_stmt* statement, int place, std::uint64_t number) {
    return sqlite3_bind_int64(statement, place, static_cast<sqlite3_int64>(number));
  }
  static int bind(sqlite3_stmt* statement, int place, const std::string& text) {
    return sqlite3_bind_text64(statement, place, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  void check(int code) const {
    if (code != SQLITE_OK) throw std::runtime_error{sqlite3_errmsg(handle_.get())};
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle_{nullptr, sqlite3_close};
};
