// Guarded cuDNN convolution: it finishes whenever finishing is possible, and otherwise names the true cause.
#pragma once

#include <convguard/calls.hpp>
#include <convguard/context.hpp>
#include <convguard/convolution.hpp>
#include <convguard/planner.hpp>
#include <convguard/resources.hpp>

#if defined(CONVGUARD_IMPLEMENTATION)
#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>
#endif
