#pragma once

#include <map>
#include <set>
#include <string>

#include "format.hpp"

namespace towpath::mcap {

/// Names on the bus for a file's topics, which may be any text. No two topics get one name.
class TopicNames {
 public:
  /// `topic` itself if that is valid. Otherwise it gets underscores for what a name may not hold,
  /// and a number if that is taken, or is the topic of one of `channels`.
  const std::string& name_for(const std::string& topic,
                              const std::map<std::uint16_t, Channel>& channels);

 private:
  std::map<std::string, std::string> names_;
  std::set<std::string> given_;
  std::set<std::string> topics_;
  std::size_t channels_seen_ = 0;
  std::map<std::string, std::size_t> last_numbers_;
};

}  // namespace towpath::mcap
