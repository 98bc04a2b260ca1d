// The one file that compiles the library for separate_main.cpp.
// This file is only ever added to; CMakeLists.txt says why.
#define CONVGUARD_IMPLEMENTATION
#include <convguard/convguard.hpp>
