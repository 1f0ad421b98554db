#include "transport/shm/link.hpp"

#include <bit>

#include "transport/shm/pool_keeper.hpp"
#include "transport/zeromq/packets.hpp"

namespace towpath::transport::shm {
namespace {

LinkControl& control_in(const Mapping& memory) {
  return *reinterpret_cast<LinkControl*>(memory.data());
}

}  // namespace

Link::Link(Endpoint& owner, LinkEnd end)
    : owner_{owner},
      memory_{std::move(end.memory)},
      out_{end.is_dialler ? 1U : 0U},
      in_{1 - out_},
      may_borrow_{end.is_same_user},
      input_control_{memory_, ring(in_).control},
      notes_{std::move(end.socket)},
      writer_{ring(out_), notes_, end.is_same_user ? owner.loop().pool() : nullptr, loans(out_)},
      input_{ring(in_)},
      reader_{loans(in_)} {
  owner_.watch(notes_.descriptor());
}

Link::~Link() {
  owner_.unwatch(notes_.descriptor());
  if (RingWatch* const watch = owner_.loop().ring_watch()) watch->remove(*input_control_);
  if (socket_state_ != NoteSocket::State::closed) writer_.finish();
}

Ring Link::ring(std::size_t direction) const {
  return {&control_in(*memory_).from[direction].ring,
          {memory_->data() + rings_at + direction * ring_bytes, ring_bytes}};
}

std::shared_ptr<LoanTable> Link::loans(std::size_t direction) const {
  return {memory_, &control_in(*memory_).from[direction].loans};
}

void Link::mark_busy() const {
  if (RingWatch* const watch = owner_.loop().ring_watch()) {
    watch->add(input_control_, owner_.token());
  }
}

void Link::send(std::span<const Packet> burst) {
  writer_.send(burst);
  if (writer_.is_overrun()) owner_.call();
  mark_busy();
}

Link::Progress Link::advance(bool has_news, std::vector<Packet>& packets) {
  using State = NoteSocket::State;
  Progress progress{.is_up = true};
  // The socket comes first: once it has closed, all that the peer wrote is there to read.
  const bool has_notes =
      socket_state_ == State::has_more || (has_news && socket_state_ == State::empty);
  Status sound = has_notes ? read_notes() : Status{};
  if (sound && writer_.is_overrun()) sound = misuse("it does not read what it is sent");
  if (sound) sound = read(packets);
  if (!sound) {
    progress.is_end_trouble = sound.code() == Errc::protocol_error;
    progress.end = sound.error();
    return progress;
  }
  if (!packets.empty()) mark_busy();

  if (input_.available() > 0 || socket_state_ == State::has_more) {
    progress.has_more = true;
  } else if (socket_state_ == State::empty) {
    if (!packets.empty() && owner_.postpone()) {
      progress.due = Clock::now() + longest_postponement;
    } else {
      progress.has_more = !input_.await_input();
    }
  } else if (rest_ && !std::exchange(is_reading_rest_, true)) {
    input_ = RingReader{rest_ring_in(*rest_)};
    progress.has_more = true;
  } else {
    progress.end = connection_broke();
  }
  progress.due = std::min(progress.due, withdraw_slabs());
  return progress;
}

Status Link::read(std::vector<Packet>& packets) {
  Status sound = reader_.read(input_, packets_per_turn, packets);
  if (input_.release()) notes_.send({Note::Kind::wake});
  return sound;
}

Status Link::read_notes() {
  socket_state_ = notes_.receive(received_);
  Status sound;
  for (const auto& [note, file] : received_) {
    if (sound) sound = apply(note, file);
  }
  received_.clear();
  if (sound) writer_.resume();
  return sound;
}

Status Link::apply(const Note& note, const Descriptor& file) {
  using Kind = Note::Kind;
  if (note.kind == Kind::offer) {
    const bool is_mapped = may_borrow_ && reader_.add_slab(note.slab, file);
    // The peer waits for this. If it has closed instead, its last packets are still to be read.
    if (!notes_.send({is_mapped ? Kind::accepted : Kind::declined, note.slab}) && errno != EPIPE &&
        errno != ECONNRESET) {
      return connection_broke();
    }
  } else if (note.kind == Kind::accepted || note.kind == Kind::declined) {
    writer_.on_answer(note.slab, note.kind == Kind::accepted);
  } else if (note.kind == Kind::withdrawn) {
    reader_.remove_slab(note.slab);
  } else if (note.kind == Kind::rest && !rest_) {
    rest_ = Mapping::adopt(file, rest_ring_at + most_rest_bytes, Mapping::Access::write);
    if (rest_ &&
        (rest_->size() < rest_ring_at || !std::has_single_bit(rest_->size() - rest_ring_at))) {
      return misuse("its last ring has a size that no ring has");
    }
  }
  return {};
}

Time Link::withdraw_slabs() {
  if (!writer_.has_slabs()) return Time::max();
  if (const Time now = Clock::now(); now >= next_withdrawal_) {
    writer_.withdraw_slabs();
    next_withdrawal_ = now + trim_period;
  }
  return next_withdrawal_;
}

}  // namespace towpath::transport::shm
