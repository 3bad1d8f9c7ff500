// What the files that fill the module share.
#pragma once

#include <pybind11/stl.h>

#include <string>

#include "bindings/fields.h"
#include "bindings/patches.h"

namespace hybridlog::bindings {

inline const core::Services& services() { return state->core; }

// Any str, where pybind11's own conversion would refuse a lone surrogate.
inline std::string text_of(py::object text) { return std::string(utf8_of(text)); }

// Binds a method of the core that may wait for the consumer.
template <class Service, class Result, class... Args>
auto released(Service& service, Result (Service::*method)(Args...)) {
  return [&service, method](Args... args) {
    look_for_patches();  // setup() and its like change `sys`, and a kernel may hang right after
    return without_gil([&] { return (service.*method)(args...); });
  };
}

}  // namespace hybridlog::bindings
