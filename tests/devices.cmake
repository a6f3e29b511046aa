# The devices that tests run on, and how to select each. A driver that is missing fails its tests.

set(devices host sim)
if(TARGET memferry_opencl_headers)
  list(APPEND devices pocl oclgrind rusticl)
endif()
if(TARGET memferry_cuda_headers)
  list(APPEND devices cuda13 cuda12)
endif()
if(TARGET memferry_cuda_headers AND TARGET memferry_hip_headers)
  list(APPEND devices hip6 hip7)
endif()
# A sanitizer looks at our own code, so one driver for each back end does. Rusticl 22.3 has data races of its own.
if(MEMFERRY_SANITIZE)
  list(REMOVE_ITEM devices oclgrind rusticl cuda12 hip7)
endif()
set(MEMFERRY_TEST_DEVICES ${devices} CACHE INTERNAL "")

set(MEMFERRY_POCL_CACHE ${PROJECT_BINARY_DIR}/pocl-cache CACHE PATH "Where PoCL keeps the tests' kernels")
find_library(MEMFERRY_OCLGRIND_ICD oclgrind-rt-icd PATH_SUFFIXES oclgrind)

# memferry_add_test(NAME ON device COMMAND ... [PROPERTIES ...]) adds the test NAME.device, with that device as the
# default one. It adds nothing for a device that this build leaves out.
function(memferry_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ON" "COMMAND;PROPERTIES")
  if(NOT arg_ON IN_LIST MEMFERRY_TEST_DEVICES)
    return()
  endif()
  # HIP shares most of its code with CUDA, so the sanitizers take only the suites that exercise the rest.
  if(MEMFERRY_SANITIZE AND arg_ON STREQUAL "hip6" AND NOT name MATCHES "^(hip|model|threads|driver_faults|process)$")
    return()
  endif()
  set(double MEMFERRY_DEVICE=cuda CUDA_DOUBLE_LEAKS=fail LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/cuda_double/lib)
  set(host MEMFERRY_DEVICE=host)
  set(sim MEMFERRY_DEVICE=sim)
  set(pocl MEMFERRY_DEVICE=opencl OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd "POCL_DEVICES=pthread pthread")
  set(rusticl MEMFERRY_DEVICE=opencl OCL_ICD_VENDORS=/etc/OpenCL/vendors/rusticl.icd RUSTICL_ENABLE=llvmpipe)
  set(oclgrind MEMFERRY_DEVICE=opencl OCL_ICD_VENDORS=${MEMFERRY_OCLGRIND_ICD})
  set(cuda13 ${double})
  # The double's other side: an old driver, pageable memory read late, and registered memory at another address.
  set(cuda12 ${double} CUDA_DOUBLE_VERSION=12000 CUDA_DOUBLE_PAGEABLE=late CUDA_DOUBLE_ATTRIBUTES=91=0,113=0)
  set(double MEMFERRY_DEVICE=hip CUDA_DOUBLE_LEAKS=fail LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/hip_double/lib)
  # The oldest ROCm on a card, where registered memory has another address, and the newest on an APU.
  set(hip6 ${double} HIP_DOUBLE_VERSION=60000000 CUDA_DOUBLE_ATTRIBUTES=91=0)
  set(hip7 ${double} CUDA_DOUBLE_ATTRIBUTES=18=1)
  # PoCL is to compile each kernel once, for any group size.
  set(environment ${${arg_ON}} POCL_CACHE_DIR=${MEMFERRY_POCL_CACHE} POCL_WORK_GROUP_SPECIALIZATION=0)
  if(MEMFERRY_SANITIZE)
    # Listing the devices must not load Mesa, which leaks.
    list(PREPEND environment OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd)
  endif()

  add_test(NAME ${name}.${arg_ON} COMMAND ${arg_COMMAND})
  # Oclgrind reports a misused buffer and still exits with 0.
  set_tests_properties(${name}.${arg_ON} PROPERTIES ENVIRONMENT "${environment}" LABELS ${arg_ON}
    FAIL_REGULAR_EXPRESSION "Invalid (read|write)|OCLGRIND FATAL ERROR" ${arg_PROPERTIES})

  # PoCL 3.1 leaks while it compiles. A suppression would hide our own leaked buffers, so a first run fills its cache.
  if(MEMFERRY_SANITIZE MATCHES "address" AND arg_ON STREQUAL "pocl")
    add_test(NAME ${name}.warm_up COMMAND ${arg_COMMAND})
    set_tests_properties(${name}.warm_up PROPERTIES ENVIRONMENT "${environment};LSAN_OPTIONS=detect_leaks=0"
      FIXTURES_SETUP ${name}.cache ${arg_PROPERTIES})
    set_tests_properties(${name}.pocl PROPERTIES FIXTURES_REQUIRED ${name}.cache)
  endif()
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/ranks.cmake)
