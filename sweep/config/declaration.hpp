#pragma once

#include <string>

#include "sweep/config/document.hpp"
#include "sweep/config/space.hpp"

// What stands right of the "=" of one parameter, as in lr = { loguniform = [1e-4, 0.1] }.
namespace hpsweep {

// A parameter's name, and where it stands in the document.
std::string parameter_name(const KeyPath& path);
KeyPath path_of_parameter(const std::string& name);

// The message follows the parameter's key: "params.lr" + " has ...".
[[noreturn]] void reject_parameter(const Document& document, const KeyPath& path,
                                   const std::string& message);

// A key that may stand beside a range: step, count, when or guess.
bool is_modifier(const Value::Entry& entry);

// Whether the table declares one parameter. If not, it is a namespace.
bool declares_parameter(const Value::Table& table);

// Reads such a table. It leaves a formula unread, since that needs the other parameters.
Parameter read_declaration(const Document& document, const KeyPath& path);

Value declaration(const Parameter& parameter);

}  // namespace hpsweep
