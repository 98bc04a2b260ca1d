// All that C++17 code with cuDNN calls of its own needs. docs/existing-code.md has the rules.
#pragma once

#include <convguard/compat/check.hpp>
#include <convguard/compat/checked.hpp>
#include <convguard/compat/descriptors.hpp>
#include <convguard/compat/drop_ins.hpp>
