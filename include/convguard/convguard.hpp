// Guarded cuDNN convolution: it finishes whenever finishing is possible, and otherwise names the true cause.
#pragma once

#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>
#include <convguard/calls.hpp>
#include <convguard/context.hpp>
#include <convguard/convolution.hpp>
#include <convguard/planner.hpp>
#include <convguard/resources.hpp>
