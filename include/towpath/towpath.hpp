#pragma once

// The bus, with the codecs and the runtime.

#include <towpath/bus/bus.hpp>
#include <towpath/bus/rounds.hpp>
#include <towpath/codecs.hpp>
#include <towpath/interop/metrics.hpp>
#include <towpath/interop/recording.hpp>
#include <towpath/interop/zeromq.hpp>
#include <towpath/io/async_stream.hpp>
#include <towpath/runtime.hpp>
