#pragma once

// Every codec, and the means to use them on buffers and streams. Link towpath::codecs.

#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/controlled.hpp>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/flat.hpp>
#include <towpath/codecs/numbers.hpp>
#include <towpath/codecs/strings.hpp>
