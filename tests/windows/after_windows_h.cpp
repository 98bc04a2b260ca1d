// Compiled with MinGW: the operating system's calls and the doctor, in a file that includes <windows.h>
// first.
#include <windows.h>

#include "../../tools/doctor/arguments.cpp"
#include "../../tools/doctor/checklist.cpp"
#include "../../tools/doctor/examination.cpp"
#include "../../tools/doctor/libraries.cpp"
#include "../../tools/doctor/proof.cpp"
