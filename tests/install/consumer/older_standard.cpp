// A code base that is not ready for C++20 uses the C API.
#include <memferry/memferry.h>

int main() { return __cplusplus == 201703L && mfy_version() != 0 ? 0 : 1; }
