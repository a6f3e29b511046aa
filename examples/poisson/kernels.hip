// Each array has `width` by `height` points inside a border of one.

// The five-point Laplacian, negated and times the square of the spacing, on `columns` columns from the `first`.
extern "C" __global__ void stencil(unsigned width, unsigned height, unsigned first, unsigned columns,
                                   const double* x, double* y) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= columns * height) return;
  const unsigned row = width + 2;
  const unsigned at = (k / columns + 1) * row + k % columns + first;
  y[at] = 4 * x[at] - x[at - 1] - x[at + 1] - x[at - row] - x[at + row];
}

extern "C" __global__ void combine(unsigned count, double a, const double* x, double b, double* y) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k < count) y[k] = a * x[k] + b * y[k];
}

extern "C" __global__ void row_dots(unsigned width, unsigned height, const double* x, const double* y, double* sums) {
  const unsigned j = blockIdx.x * blockDim.x + threadIdx.x;
  if (j >= height) return;
  const unsigned first = (j + 1) * (width + 2) + 1;
  double sum = 0;
  for (unsigned at = first; at < first + width; ++at) sum += x[at] * y[at];
  sums[j] = sum;
}
