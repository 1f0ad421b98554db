// Compiles only if our headers and X11's leave each other's names alone.

#include <X11/Xlib.h>

// Qt's keywords.
#define signals public
#define slots
#define emit

#include <towpath/towpath.hpp>

#include "barge_towpath.hpp"

// This one uses X11's `Status`.
#include <X11/Xutil.h>

static_assert(std::is_same_v<Status, int>);
static_assert(std::is_same_v<decltype(XInitThreads()), Status>);
static_assert(std::is_same_v<towpath::Status, towpath::Result<void>>);
