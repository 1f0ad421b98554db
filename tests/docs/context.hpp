#pragma once

#include <cstdint>
#include <string>
#include <towpath/towpath.hpp>
#include <vector>

#include "order_towpath.hpp"

// What the snippets in the docs leave to the reader. They are compiled, not linked.

extern towpath::Bus bus;
extern towpath::ThreadPool pool;

void charge(std::int64_t cents);
void record(const std::string& entry);
void commit(const std::vector<towpath::Delivery<shop::Order>>& rows);
void log(const std::string& line);
