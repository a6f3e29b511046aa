# The devices that tests run on, and how to select each. A driver that is missing fails its tests.

set(devices host sim)
if(TARGET memferry_opencl_headers)
  list(APPEND devices pocl oclgrind rusticl)
endif()
if(TARGET memferry_cuda_headers)
  list(APPEND devices cuda13 cuda12)
endif()
# A sanitizer looks at our own code, so one driver for each back end does. Rusticl 22.3 has data races of its own.
if(MEMFERRY_SANITIZE)
  list(REMOVE_ITEM devices oclgrind rusticl cuda12)
endif()
set(MEMFERRY_TEST_DEVICES ${devices} CACHE INTERNAL "")

find_library(MEMFERRY_OCLGRIND_ICD oclgrind-rt-icd PATH_SUFFIXES oclgrind)

# memferry_add_test(NAME ON device COMMAND ... [PROPERTIES ...]) adds the test NAME.device, with that device as the
# default one. It adds nothing for a device that this build leaves out.
function(memferry_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ON" "COMMAND;PROPERTIES")
  if(NOT arg_ON IN_LIST MEMFERRY_TEST_DEVICES)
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
  set(environment ${${arg_ON}} POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl-cache)

  add_test(NAME ${name}.${arg_ON} COMMAND ${arg_COMMAND})
  # Oclgrind reports a misused buffer and still exits with 0.
  set_tests_properties(${name}.${arg_ON} PROPERTIES ENVIRONMENT "${environment}" LABELS ${arg_ON}
    FAIL_REGULAR_EXPRESSION "Invalid (read|write)|OCLGRIND FATAL ERROR" ${arg_PROPERTIES})
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/ranks.cmake)
