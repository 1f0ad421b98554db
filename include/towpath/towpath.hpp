#pragma once

// The bus, with the codecs and the runtime. Link towpath::towpath.
//
// Whatever is in a `detail` namespace or folder may change in any release. Where a function returns
// such a type, as the codecs do, hold it with `auto` or name it with `decltype`.

#include <towpath/bus/bus.hpp>
#include <towpath/bus/rounds.hpp>
#include <towpath/bus/store_folder.hpp>
#include <towpath/codecs.hpp>
#include <towpath/interop/metrics.hpp>
#include <towpath/interop/recording.hpp>
#include <towpath/interop/relay.hpp>
#include <towpath/interop/zeromq.hpp>
#include <towpath/io/async_stream.hpp>
#include <towpath/runtime.hpp>
