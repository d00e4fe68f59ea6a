#include "core/checkpoint/state_source.hpp"

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

class PieceVisitor final : public StateWriter {
 public:
  using Data = std::function<const void*()>;
  using Visit = std::function<void(KeyedPiece, const Data&)>;

  explicit PieceVisitor(Visit visit) : visit_(std::move(visit)) {}

  void write(const std::string& key, const ArrayType& type, const void* data) override {
    visit_({key, {type}}, [data] { return data; });
  }
  void write_piece(const std::string& key, const StatePiece& piece, const Data& data) override {
    visit_({key, piece}, data);
  }

 private:
  Visit visit_;
};

[[noreturn]] void refuse_unsteady_save(const std::string& key) {
  fail(
      "cannot checkpoint {}: its save_state gave other arrays when it was called again; it must "
      "not change the object, and must write the same keys and shapes each time",
      key);
}

}  // namespace

Description WrittenState::describe() {
  pieces_.clear();
  PieceVisitor writer([&](KeyedPiece piece, const auto&) { pieces_.push_back(std::move(piece)); });
  save_(writer);
  return {pieces_};
}

void WrittenState::fetch(std::span<const int> indices, Pass /*pass*/, const Take& take) {
  int index = 0;
  PieceVisitor writer([&](const KeyedPiece& piece, const PieceVisitor::Data& data) {
    if (index == std::ssize(pieces_) || piece != pieces_[index]) refuse_unsteady_save(piece.key);
    if (!indices.empty() && indices.front() == index) {
      take(index, bytes_at(data()));
      indices = indices.subspan(1);
    }
    ++index;
  });
  save_(writer);
  if (index < std::ssize(pieces_)) refuse_unsteady_save(pieces_[index].key);
}

}  // namespace hpsweep
