// The C++ wrapper of the plugin ABI. It is header-only, so no C++ object crosses the boundary, and
// a plugin may use any compiler and standard library. Write a struct, and export it with
// STOKER_DATASET, STOKER_TRANSFORM, STOKER_MODEL, STOKER_HOOK or STOKER_TRACKER. The wrapper
// detects which optional methods the struct has.
#pragma once

#include <stoker/cpp/collective.hpp>
#include <stoker/cpp/dataset.hpp>
#include <stoker/cpp/device.hpp>
#include <stoker/cpp/hook.hpp>
#include <stoker/cpp/http.hpp>
#include <stoker/cpp/model.hpp>
#include <stoker/cpp/tracker.hpp>
#include <stoker/cpp/transform.hpp>
