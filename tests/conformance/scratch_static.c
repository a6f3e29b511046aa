/* Scratch buffers as a C solver declares them. scratch_test.cpp uses them. */
#include <memferry/memferry.h>

mfy_scratch static_paired_scratch = MFY_SCRATCH_PAIRED_INIT;
mfy_scratch static_device_scratch = MFY_SCRATCH_DEVICE_ONLY_INIT;
