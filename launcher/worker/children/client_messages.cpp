#include "launcher/worker/children/client_messages.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/value.hpp"

namespace hpsweep::client {
namespace {

using Json = nlohmann::ordered_json;

// Writing goes by way of Value, whose JSON keeps NaN and bytes that are not UTF-8. Python reads
// both.
class Writer {
 public:
  template <class T>
  Writer& operator()(const char* name, const T& member) {
    table_.push_back({name, value_of(member)});
    return *this;
  }
  Value take() { return {std::move(table_)}; }

 private:
  template <class T>
  static Value value_of(const T& member) {
    if constexpr (std::same_as<T, Value>) {
      return member;
    } else if constexpr (std::same_as<T, DType>) {
      return {std::string(name_of(member))};
    } else if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      return {static_cast<std::int64_t>(member)};
    } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string> ||
                         std::same_as<T, Params>) {
      return {member};
    } else if constexpr (requires { member.has_value(); }) {
      return member ? value_of(*member) : none_value();
    } else if constexpr (std::same_as<T, Variables>) {
      Value::Table table;
      for (const auto& [name, text] : member) table.push_back({name, {text}});
      return {std::move(table)};
    } else if constexpr (requires { member.size(); }) {
      Value::List list;
      for (const auto& item : member) list.push_back(value_of(item));
      return {std::move(list)};
    } else {
      Writer inner;
      const_cast<T&>(member).fields(inner);  // One list of fields serves both directions.
      return inner.take();
    }
  }

  Value::Table table_;
};

class Reader {
 public:
  explicit Reader(const Json& object) : object_(object) {}

  template <class T>
  Reader& operator()(const char* name, T& member) {
    if (const auto found = object_.find(name); found != object_.end()) read(*found, member);
    return *this;
  }

 private:
  // JSON has no NaN or infinity, so they come as {"non-finite": "nan"}.
  static bool is_non_finite(const Json& json) {
    return json.size() == 1 && json.contains("non-finite");
  }
  static void read(const Json& json, double& number) {
    number = is_non_finite(json) ? std::stod(json.front().get<std::string>()) : json.get<double>();
  }
  static void read(const Json& json, Bytes& bytes) {
    for (const Json& byte : json) bytes.text += static_cast<char>(byte.get<int>());
  }
  static void read(const Json& json, DType& dtype) {
    for (dtype = DType::boolean; json != name_of(dtype);) {
      if (dtype == DType::float64) throw std::invalid_argument("no such dtype");
      dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    }
  }
  static void read(const Json& json, Metrics& metrics) {
    for (const auto& item : json.items())
      read(item.value(), metrics.emplace_back(item.key(), 0).second);
  }
  static void read(const Json& json, Params& table) {
    for (const auto& item : json.items()) {
      table.push_back({item.key(), {}});
      read(item.value(), table.back().value);
    }
  }
  static void read(const Json& json, Value& value) {
    if (json.is_null()) {
      value = none_value();
    } else if (json.is_boolean()) {
      value.data = json.get<bool>();
    } else if (json.is_number_integer()) {
      value.data = json.get<std::int64_t>();
    } else if (json.is_number() || is_non_finite(json)) {
      read(json, value.data.emplace<double>());
    } else if (json.is_string()) {
      value.data = json.get<std::string>();
    } else if (json.is_array()) {
      read(json, value.data.emplace<Value::List>());
    } else {
      read(json, value.data.emplace<Value::Table>());
    }
  }
  template <class T>
  static void read(const Json& json, T& member) {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      json.get_to(member);
    } else if constexpr (requires { member.has_value(); }) {
      if (!json.is_null()) read(json, member.emplace());
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (const auto& item : json.items()) read(item.value(), member[item.key()]);
    } else if constexpr (requires { member.size(); }) {
      for (const Json& item : json) read(item, member.emplace_back());
    } else {
      Reader inner(json);
      member.fields(inner);
    }
  }

  const Json& object_;
};

template <class... Messages>
void read_message(const Json& json, std::variant<Messages...>& message) {
  const auto& tag = json.at("type").get_ref<const std::string&>();
  Reader reader(json);
  if (!((tag == Messages::tag && (message.template emplace<Messages>().fields(reader), true)) ||
        ...))
    throw std::invalid_argument("no such type");
}

}  // namespace

std::string to_line(const ToClient& message) {
  Writer writer;
  std::visit(
      [&]<class Message>(const Message& held) {
        writer("type", std::string(Message::tag));
        const_cast<Message&>(held).fields(writer);
      },
      message);
  return to_json(writer.take()) + '\n';
}

FromClient from_line(std::string_view line) {
  try {
    FromClient message;
    read_message(Json::parse(line), message);
    return message;
  } catch (const std::exception& error) {
    fail(
        "Python has sent a message that hpsweep cannot read ({}); install the package hpsweep from "
        "the same release as the program",
        error.what());
  }
}

}  // namespace hpsweep::client
