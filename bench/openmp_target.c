/* The OpenMP runtime starts a device only for a program that has code for it. Clang builds this for x86-64 as target.
 */
#include <omp.h>

/* The number of a device that runs target regions, or -1. */
int bench_openmp_device(void) {
  int is_host = 1;
  if (omp_get_num_devices() == 0) return -1;
#pragma omp target device(0) map(from : is_host)
  is_host = omp_is_initial_device();
  return is_host ? -1 : 0;
}
