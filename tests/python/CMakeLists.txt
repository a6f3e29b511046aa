# The Python package, from build/python. Each folder here is one run of pytest on each of its devices.
option(MEMFERRY_LARGE_TESTS "Also test with PyTorch and JAX, and test pip's installs" OFF)

# Python's programs get their kernels' bodies for the driver doubles by preloading this.
add_library(preloaded_kernel_bodies MODULE ../support/kernel_bodies.cpp)
target_include_directories(preloaded_kernel_bodies PRIVATE ..)
target_compile_options(preloaded_kernel_bodies PRIVATE -O0)
target_link_libraries(preloaded_kernel_bodies PRIVATE memferry_warnings ${CMAKE_DL_LIBS})

# python_test(NAME FOLDERS folder... ON device... [PROPERTIES ...])
function(python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;ON;PROPERTIES")
  list(TRANSFORM arg_FOLDERS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  foreach(device IN LISTS arg_ON)
    set(environment --unset=PYTHONDONTWRITEBYTECODE PYTHONPATH=${PROJECT_BINARY_DIR}/python
                    PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/python-cache
                    XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/python-cache OPENBLAS_NUM_THREADS=1)
    if(device MATCHES cuda|hip)
      list(APPEND environment LD_PRELOAD=$<TARGET_FILE:preloaded_kernel_bodies>)
    endif()
    memferry_add_test(${name} ON ${device} PROPERTIES ${arg_PROPERTIES}
      COMMAND ${CMAKE_COMMAND} -E env ${environment} ${MEMFERRY_PYTHON_PROGRAM} -m pytest -q ${arg_FOLDERS})
  endforeach()
endfunction()

python_test(python FOLDERS every_device sim ON sim)
python_test(python FOLDERS every_device process ON host)
python_test(python FOLDERS every_device opencl ON pocl)
python_test(python FOLDERS every_device ON rusticl oclgrind)
python_test(python FOLDERS every_device cuda ON cuda13 cuda12)
python_test(python FOLDERS every_device hip ON hip6)
if(MEMFERRY_LARGE_TESTS)
  python_test(python.frameworks FOLDERS jax_arrays pytorch/test_interop.py pytorch/test_wrappers.py ON host pocl sim)
  python_test(python.pytorch FOLDERS pytorch ON host PROPERTIES TIMEOUT 1200)
  python_test(python.pytorch FOLDERS pytorch/test_card.py ON cuda13 hip6)
  python_test(python.install FOLDERS install ON host PROPERTIES TIMEOUT 3600)
endif()
