// The queries of <convguard/compat.h>. It is the same as <convguard/compat/drop_ins.hpp>.
#pragma once

#include <convguard/compat/drop_ins.hpp>
