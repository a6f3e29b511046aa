// Each array has `width` by `height` points inside a border of one.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// The five-point Laplacian, negated and times the square of the spacing, on `columns` columns from the `first`.
__kernel void stencil(uint width, uint height, uint first, uint columns, __global const double* x, __global double* y) {
  const uint k = get_global_id(0);
  if (k >= columns * height) return;
  const uint row = width + 2;
  const uint at = (k / columns + 1) * row + k % columns + first;
  y[at] = 4 * x[at] - x[at - 1] - x[at + 1] - x[at - row] - x[at + row];
}

__kernel void combine(uint count, double a, __global const double* x, double b, __global double* y) {
  const uint k = get_global_id(0);
  if (k < count) y[k] = a * x[k] + b * y[k];
}

__kernel void row_dots(uint width, uint height, __global const double* x, __global const double* y,
                       __global double* sums) {
  const uint j = get_global_id(0);
  if (j >= height) return;
  const uint first = (j + 1) * (width + 2) + 1;
  double sum = 0;
  for (uint at = first; at < first + width; ++at) sum += x[at] * y[at];
  sums[j] = sum;
}
