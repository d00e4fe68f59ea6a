// The few protocol buffers that are needed are spelt out by their field numbers, which are those of
// TensorBoard's event.proto, summary.proto and plugin_data.proto.
#include "launcher/views/tfevents.hpp"

#include <array>
#include <bit>

#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep::tfevents {
namespace {

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

template <class T>
std::string little_endian(T number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string whole(int field, std::uint64_t number) { return varint(field << 3) + varint(number); }
std::string real(int field, double number) {
  return varint(field << 3 | 1) + little_endian(number);
}
std::string real(int field, float number) { return varint(field << 3 | 5) + little_endian(number); }
std::string nested(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
  }
  return little_endian(std::rotr(~crc, 15) + 0xa282ead8U);
}

std::string event(double time, const std::string& body) {
  const std::string bytes = real(1, time) + body,
                    length = little_endian(std::uint64_t{bytes.size()});
  return length + masked_crc32c(length) + bytes + masked_crc32c(bytes);
}

std::string hparams_event(double time, const std::string& tag, const std::string& content) {
  const std::string metadata = nested(1, nested(1, "hparams") + nested(2, content));
  const std::string empty_tensor = whole(1, 1) + nested(2, "") + real(5, 0.0F);
  return event(time, nested(5, nested(1, nested(1, "_hparams_/" + tag) + nested(8, empty_tensor) +
                                             nested(9, metadata))));
}

}  // namespace

std::string file_start(double time) { return event(time, nested(3, "brain.Event:2")); }

std::string restart(double time, std::int64_t step) {
  return event(time, whole(2, step) + nested(7, whole(1, 1)));
}

std::string scalars(double time, std::int64_t step, const Metrics& metrics) {
  std::string summary;
  for (const auto& [name, value] : metrics)
    summary += nested(1, nested(1, valid_utf8(name)) + real(2, static_cast<float>(value)));
  return event(time, whole(2, step) + nested(5, summary));
}

std::string session_start(double time, const Params& params) {
  std::string info;
  for (const auto& [name, value] : params) {
    const std::string typed = as<bool>(value)    ? whole(4, *as<bool>(value) ? 1 : 0)
                              : as_number(value) ? real(2, *as_number(value))
                                                 : nested(3, valid_utf8(to_plain_text(value)));
    info += nested(1, nested(1, name) + nested(2, typed));
  }
  return hparams_event(time, "session_start_info", nested(3, info + real(5, time)));
}

std::string session_end(double time, bool failed) {
  return hparams_event(time, "session_end_info",
                       nested(4, whole(1, failed ? 2 : 1) + real(2, time)));
}

}  // namespace hpsweep::tfevents
