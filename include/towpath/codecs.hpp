#pragma once

// Every codec, and the means to use them on buffers and streams. Link towpath::codecs.

#include <towpath/codecs/any.hpp>
#include <towpath/codecs/choices.hpp>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/compression.hpp>
#include <towpath/codecs/containers.hpp>
#include <towpath/codecs/controlled.hpp>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/fields.hpp>
#include <towpath/codecs/flat.hpp>
#include <towpath/codecs/frames.hpp>
#include <towpath/codecs/handle_codec.hpp>
#include <towpath/codecs/numbers.hpp>
#include <towpath/codecs/registry.hpp>
#include <towpath/codecs/schema.hpp>
#include <towpath/codecs/stream.hpp>
#include <towpath/codecs/strings.hpp>
#include <towpath/codecs/transform.hpp>
