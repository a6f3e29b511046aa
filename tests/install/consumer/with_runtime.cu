// A CUDA source gets the standard that the C++ headers need.
#include <memferry/interop/cuda.hpp>

int main() { return mfy_version() == 0; }
