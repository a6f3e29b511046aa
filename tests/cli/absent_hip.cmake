include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

set(ENV{MEMFERRY_DEVICE} "")
set(ENV{OCL_ICD_VENDORS} ${SCRATCH})
set(ENV{ROCM_PATH} ${SCRATCH})

function(expect_absent setting words)
  run(0 info WARNS ENV ${setting})
  expect(out "\nhip is absent: [^\n]*${words}")
  refused(1 "${words}" check --device hip ENV ${setting})
endfunction()

# Files that do not load stand for no runtime, even on a machine that has one.
file(WRITE ${SCRATCH}/broken/libamdhip64.so.6 "")
file(WRITE ${SCRATCH}/broken/libamdhip64.so.7 "")
expect_absent(LD_LIBRARY_PATH=${SCRATCH}/broken "did not open.*install ROCm 6 or 7")
expect_absent(CUDA_DOUBLE_DEVICES=0 "finds no GPU")
expect_absent(HIP_DOUBLE_VERSION=50700000 "is HIP 5.7; install ROCm 6 or 7")
expect_absent(HIP_DOUBLE_VERSION=80000000 "is HIP 8.0; install ROCm 6 or 7")

# ROCm's own folder need not be on the library path.
file(CREATE_LINK $ENV{LD_LIBRARY_PATH} ${SCRATCH}/lib SYMBOLIC)
run(0 info WARNS ENV LD_LIBRARY_PATH=)
expect(out "\nhip:1")
