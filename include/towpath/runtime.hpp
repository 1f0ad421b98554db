#pragma once

// Channels, select, thread pools, futures and coroutines. Link towpath::runtime.

#include <towpath/runtime/channel.hpp>
#include <towpath/runtime/drain.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future.hpp>
#include <towpath/runtime/select.hpp>
#include <towpath/runtime/task.hpp>
#include <towpath/runtime/termination.hpp>
#include <towpath/runtime/thread_pool.hpp>
#include <towpath/runtime/when.hpp>
