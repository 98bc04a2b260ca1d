# A project that has not enabled C++ can find the package, although nothing could build convguard::compiled.
cmake_minimum_required(VERSION 3.21)
project(c_only C)
find_package(convguard REQUIRED)
