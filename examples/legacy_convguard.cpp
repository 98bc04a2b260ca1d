// The one C++17 file that legacy_after.c needs, unless it links convguard::compiled.
#include <convguard/compat/implementation.hpp>
