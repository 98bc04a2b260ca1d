// Guarded cuDNN convolution: it finishes whenever finishing is possible, and otherwise names the true cause.
#pragma once

#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>
#include <convguard/calls.hpp>
#include <convguard/context.hpp>
#include <convguard/convolution.hpp>
#include <convguard/planner.hpp>
#include <convguard/resources.hpp>

// The file that compiles the library for a program also compiles what compat/ declares.
#if defined(CONVGUARD_IMPLEMENTATION)
#include <convguard/compat/check.hpp>
#if !defined(CONVGUARD_DETAIL_DROP_INS_APART)
#include <convguard/compat/drop_ins.hpp>
#endif
#endif
