// The functions of <convguard/compat.h>, which describes them, for C++17. They need no implementation file.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <convguard/compat.h>
#include <convguard/calls.hpp>
#include <convguard/compat/check.hpp>
#include <convguard/compat/options.hpp>

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/drop_ins.hpp>
#endif
#endif
