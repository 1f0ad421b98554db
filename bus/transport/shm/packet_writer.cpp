#include "transport/shm/packet_writer.hpp"

#include <bit>

#include "transport/shm/record.hpp"

namespace towpath::transport::shm {

using protocol::Packet;

namespace {

/// More than it takes in a ring, and about what it takes in the backlog.
std::size_t cost_of(const Packet& packet) { return 256 + packet.head.size() + packet.body.size(); }

}  // namespace

PacketWriter::PacketWriter(Ring ring, const NoteSocket& notes, const std::shared_ptr<Pool>& pool,
                           std::shared_ptr<LoanTable> table)
    : ring_{ring}, notes_{notes} {
  if (pool) account_.emplace(pool, std::move(table));
}

void PacketWriter::send(std::span<const Packet> packets) {
  for (const Packet& packet : packets) {
    if (backlog_.empty() && write(packet)) continue;
    backlog_.push_back(packet);
    backlog_bytes_ += cost_of(packet);
  }
  resume();
}

void PacketWriter::resume() {
  do {
    write_backlog();
    if (ring_.publish()) notes_.send({Note::Kind::wake});  // a full socket wakes it as well
  } while (!backlog_.empty() && !ring_.await_room());
}

void PacketWriter::write_backlog() {
  for (; !backlog_.empty() && write(backlog_.front()); backlog_.pop_front()) {
    backlog_bytes_ -= cost_of(backlog_.front());
  }
}

bool PacketWriter::is_overrun() const noexcept { return backlog_bytes_ > most_rest_bytes; }

bool PacketWriter::write(const Packet& packet) {
  Progress& done = progress_;
  if (!done.has_header) {
    if (!ring_.has_room(sizeof(RecordHeader)) || !place(packet.body)) return false;
    RecordHeader header{.head_bytes = static_cast<std::uint32_t>(packet.head.size()),
                        .body_bytes = static_cast<std::uint32_t>(packet.body.size())};
    if (done.placed && account_) {
      header.slab = done.placed->slab->id;
      header.offset = static_cast<std::uint32_t>(done.placed->offset());
      header.loan = account_->lend(std::move(*done.placed));
      done.body_bytes = packet.body.size();
    }
    ring_.write(std::as_bytes(std::span{&header, 1}));
    done.has_header = true;
  }
  done.head_bytes += ring_.write(packet.head.view().subspan(done.head_bytes));
  if (done.head_bytes < packet.head.size()) return false;
  done.body_bytes += ring_.write(packet.body.view().subspan(done.body_bytes));
  if (done.body_bytes < packet.body.size()) return false;
  done = {};
  return true;
}

bool PacketWriter::place(const SharedBytes& body) {
  if (!account_ || body.size() < smallest_loan) return true;
  std::optional<Placed>& placed = progress_.placed;
  if (!std::exchange(progress_.has_tried_pool, true)) placed = account_->place(body);
  if (!placed) return true;

  const std::shared_ptr<Slab> slab = placed->slab;
  const auto [known, is_new] = slabs_.try_emplace(slab->id, Offered{slab});
  Answer& answer = known->second.answer;
  if (is_new && !notes_.send({Note::Kind::offer, slab->id}, slab->file.get())) {
    answer = Answer::declined;
  }
  if (answer == Answer::declined) placed.reset();
  return answer != Answer::awaited;
}

void PacketWriter::on_answer(std::uint32_t slab, bool is_accepted) {
  if (const auto known = slabs_.find(slab); known != slabs_.end()) {
    known->second.answer = is_accepted ? Answer::accepted : Answer::declined;
  }
}

// A slab outlasts its loans, so nothing in the ring still names one that is gone.
void PacketWriter::withdraw_slabs() {
  std::erase_if(slabs_, [&](const auto& entry) {
    return entry.second.slab.expired() && notes_.send({Note::Kind::withdrawn, entry.first});
  });
}

void PacketWriter::finish() {
  if (backlog_.empty() || is_overrun()) return;
  Descriptor file;
  const std::shared_ptr<Mapping> memory =
      Mapping::create(rest_ring_at + std::bit_ceil(backlog_bytes_), Mapping::Access::write, file);
  if (!memory) return;
  account_.reset();
  ring_ = RingWriter{rest_ring_in(*memory)};
  write_backlog();
  static_cast<void>(ring_.publish());
  notes_.send({Note::Kind::rest}, file.get());
}

}  // namespace towpath::transport::shm
