#pragma once

#include <span>
#include <string>
#include <string_view>
#include <towpath/bus/stats.hpp>

namespace towpath {

/// The Content-Type to serve `prometheus_text` with.
inline constexpr std::string_view prometheus_content_type =
    "text/plain; version=0.0.4; charset=utf-8";

/// `stats` in the Prometheus text format, for your own endpoint. Any thread may call this.
///
/// Every series has the label `bus`, which is `BusOptions::name`. In labels a bus's name loses a
/// final colon and number, such as the process id in a default name, so that restarts make no new
/// series. Publishers, subscriptions or peers whose labels are equal are added together. Control
/// characters other than a newline, and bytes that are not UTF-8, become U+FFFD.
[[nodiscard]] std::string prometheus_text(const Stats& stats);
/// Several buses in one page, such as those from `Bus::peer_stats`.
[[nodiscard]] std::string prometheus_text(std::span<const Stats> buses);

}  // namespace towpath
