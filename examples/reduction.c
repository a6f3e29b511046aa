/* A dot product as an iterative solver calls it, again and again. The kernel leaves partial sums in a static scratch,
 * which has a device side and a pinned host side, and allocates only when it has to grow. */
#include <memferry/memferry.h>
#include <stdio.h>
#include <stdlib.h>

enum { TERMS_PER_SUM = 64, LONGEST = 5000 };

/* Sum number `s` takes the terms s, s + count, s + 2 * count and so on. */
static const char partial_dots_opencl[] =
    "__kernel void partial_dots(uint n, uint count, __global const float* x, __global const float* y,\n"
    "                           __global float* sums) {\n"
    "  float sum = 0;\n"
    "  for (size_t i = get_global_id(0); i < n; i += count) sum += x[i] * y[i];\n"
    "  sums[get_global_id(0)] = sum;\n"
    "}\n";

static const char partial_dots_hip[] =
    "extern \"C\" __global__ void partial_dots(unsigned n, unsigned count, const float* x, const float* y, float* "
    "sums) {\n"
    "  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "  if (first >= count) return;\n"
    "  float sum = 0;\n"
    "  for (unsigned i = first; i < n; i += count) sum += x[i] * y[i];\n"
    "  sums[first] = sum;\n"
    "}\n";

static const char partial_dots_ptx[] =
    ".version 7.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry partial_dots(.param .u32 n, .param .u32 count, .param .u64 x, .param .u64 y, .param .u64 sums) {\n"
    "  .reg .pred %outside, %more;\n"
    "  .reg .u32 %n, %count, %s, %i, %group, %width;\n"
    "  .reg .u64 %x, %y, %sums, %at;\n"
    "  .reg .f32 %sum, %xi, %yi;\n"
    "  ld.param.u32 %n, [n];  ld.param.u32 %count, [count];\n"
    "  ld.param.u64 %x, [x];  ld.param.u64 %y, [y];  ld.param.u64 %sums, [sums];\n"
    "  mov.u32 %group, %ctaid.x;  mov.u32 %width, %ntid.x;  mov.u32 %s, %tid.x;\n"
    "  mad.lo.u32 %s, %group, %width, %s;\n"
    "  setp.ge.u32 %outside, %s, %count;\n"
    "  @%outside ret;\n"
    "  mov.u32 %i, %s;  mov.f32 %sum, 0.0;\n"
    "next:\n"
    "  mad.wide.u32 %at, %i, 4, %x;  ld.f32 %xi, [%at];\n"
    "  mad.wide.u32 %at, %i, 4, %y;  ld.f32 %yi, [%at];\n"
    "  fma.rn.f32 %sum, %xi, %yi, %sum;\n"
    "  add.u32 %i, %i, %count;\n"
    "  setp.lt.u32 %more, %i, %n;\n"
    "  @%more bra next;\n"
    "  mad.wide.u32 %at, %s, 4, %sums;  st.f32 [%at], %sum;\n"
    "  ret;\n"
    "}\n";

static mfy_status partial_dots_on_host(const mfy_grid* grid, const mfy_host_argument* arguments, void* data) {
  (void)grid, (void)data;
  const uint32_t n = *(const uint32_t*)arguments[0].data;
  const uint32_t count = *(const uint32_t*)arguments[1].data;
  const float* x = arguments[2].data;
  const float* y = arguments[3].data;
  float* sums = arguments[4].data;
  if (count == 0) return mfy_fail(MFY_ERROR_INVALID_ARGUMENT, "there is no room for a sum");
  for (uint32_t s = 0; s < count; ++s) sums[s] = 0;
  for (uint32_t i = 0; i < n; ++i) sums[i % count] += x[i] * y[i];
  return MFY_OK;
}

static const mfy_parameter partial_dots_parameters[] = {{MFY_ARGUMENT_VALUE, sizeof(uint32_t)},
                                                        {MFY_ARGUMENT_VALUE, sizeof(uint32_t)},
                                                        {MFY_ARGUMENT_CONST_BUFFER, sizeof(float)},
                                                        {MFY_ARGUMENT_CONST_BUFFER, sizeof(float)},
                                                        {MFY_ARGUMENT_BUFFER, sizeof(float)}};

static const mfy_kernel_source partial_dots_source = {.struct_size = sizeof(mfy_kernel_source),
                                                      .name = "partial_dots",
                                                      .opencl = partial_dots_opencl,
                                                      .cuda = partial_dots_ptx,
                                                      .hip = partial_dots_hip,
                                                      .host = partial_dots_on_host,
                                                      .host_parameters = partial_dots_parameters,
                                                      .host_parameter_count = 5};

static mfy_device* device;
static mfy_stream* stream;
static mfy_kernel* partial_dots;

static void check(mfy_status status) {
  if (status == MFY_OK) return;
  fprintf(stderr, "%s: %s\n", mfy_status_name(status), mfy_last_error());
  exit(EXIT_FAILURE);
}

static double dot(mfy_buffer x, mfy_buffer y, uint32_t n) {
  static mfy_scratch scratch = MFY_SCRATCH_PAIRED_INIT;
  const uint32_t count = (n + TERMS_PER_SUM - 1) / TERMS_PER_SUM;
  const uint64_t bytes = count * sizeof(float);

  mfy_buffer on_device, on_host;
  check(mfy_scratch_reserve(&scratch, device, bytes));
  check(mfy_scratch_device_buffer(&scratch, &on_device));
  check(mfy_scratch_host_buffer(&scratch, &on_host));
  check(mfy_buffer_slice(on_device, 0, bytes, &on_device));
  check(mfy_buffer_slice(on_host, 0, bytes, &on_host));

  const mfy_grid grid = {.rank = 1, .size = {count}};
  const mfy_argument arguments[] = {MFY_VALUE_ARGUMENT(n), MFY_VALUE_ARGUMENT(count), MFY_CONST_BUFFER_ARGUMENT(x),
                                    MFY_CONST_BUFFER_ARGUMENT(y), MFY_BUFFER_ARGUMENT(on_device)};
  check(mfy_launch(stream, partial_dots, &grid, arguments, 5));
  check(mfy_copy(stream, on_device, on_host, NULL, NULL));
  check(mfy_stream_sync(stream));

  void* sums;
  check(mfy_buffer_data(on_host, &sums));
  double total = 0;
  for (uint32_t s = 0; s < count; ++s) total += ((const float*)sums)[s];
  mfy_buffer_release(on_device);
  mfy_buffer_release(on_host);
  return total;
}

int main(void) {
  check(mfy_device_open(NULL, &device));
  check(mfy_stream_create(device, &stream));
  check(mfy_kernel_create(&partial_dots_source, &partial_dots));

  static float ramp[LONGEST];
  for (int i = 0; i < LONGEST; ++i) ramp[i] = (float)i;
  const float two = 2;
  mfy_buffer x, y;
  check(mfy_allocate(device, LONGEST, sizeof(float), NULL, &x));
  check(mfy_allocate(device, LONGEST, sizeof(float), NULL, &y));
  check(mfy_upload(stream, ramp, sizeof ramp, x, NULL, NULL));
  check(mfy_fill(stream, y, &two, sizeof two));

  const uint32_t lengths[] = {100, LONGEST, 100}; /* the scratch grows once, and then fits */
  bool right = true;
  for (int i = 0; i < 3; ++i) {
    const uint32_t n = lengths[i];
    const double product = dot(x, y, n);
    printf("the dot product of %u terms is %.0f\n", n, product);
    right = right && product == (double)n * (n - 1);
  }

  mfy_buffer_release(x);
  mfy_buffer_release(y);
  mfy_kernel_release(partial_dots);
  mfy_stream_release(stream);
  check(mfy_device_release_scratch(device));
  mfy_device_release(device);
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
