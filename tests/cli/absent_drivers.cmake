include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

set(ENV{MEMFERRY_DEVICE} "")
set(ENV{OCL_ICD_VENDORS} ${SCRATCH})

run(0 info --json)
expect_json(default_device=cuda:0 devices.0.simulated=ON devices.0.driver=CUDA\ 13.0 backends.0.available=ON)

# `info` says why CUDA is absent, and succeeds. Asking for the device fails with the same words.
function(expect_absent setting words)
  run(0 info WARNS ENV ${setting})
  expect(out "\nhost \\(default\\)\n.*\ncuda is absent: [^\n]*${words}")
  refused(1 "${words}" check --device cuda ENV ${setting})
endfunction()

# A file that does not load stands for no driver, even on a machine that has one.
file(WRITE ${SCRATCH}/broken/libcuda.so.1 "")
expect_absent(LD_LIBRARY_PATH=${SCRATCH}/broken "did not open.*install NVIDIA's driver")
expect_absent(CUDA_DOUBLE_INIT_ERROR=34 "toolkit's stub")
expect_absent(CUDA_DOUBLE_DEVICES=0 "finds no GPU")
expect_absent(CUDA_DOUBLE_VERSION=11080 "supports CUDA 11.8.*update the driver")

# The CPU is never taken in silence beside a card, unless the user has hidden that or named a device.
run(0 load WARNS ENV CUDA_DOUBLE_INIT_ERROR=803)
expect(err "running on the CPU \\(host\\), as this machine's cuda device could not be opened: [^\n]*reboot")
foreach(setting CUDA_VISIBLE_DEVICES=-1 MEMFERRY_DEVICE=host)
  run(0 load ENV CUDA_DOUBLE_INIT_ERROR=803 ${setting})
endforeach()
