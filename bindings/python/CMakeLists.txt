# The Python package. pip builds this through pyproject.toml. An ordinary build also lays the package out in
# build/python, as links to the sources, for the tests and the benchmark.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.11 or later with its headers (Python.h) is missing. Install python3-dev (Debian, "
                      "Ubuntu) or python3-devel (Fedora).")
endif()
set(MEMFERRY_PYTHON_PROGRAM ${Python_EXECUTABLE} CACHE INTERNAL "")
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(memferry_python ${abi} NB_DOMAIN memferry NB_SUPPRESS_WARNINGS
  native/copies.cpp native/devices.cpp native/dlpack.cpp native/files.cpp native/hot_methods.cpp native/interpreter.cpp
  native/layouts.cpp native/module.cpp native/package.cpp native/producers.cpp native/requests.cpp native/sides.cpp
  native/streams.cpp native/tensor_files.cpp native/tensors.cpp native/views.cpp)
target_link_libraries(memferry_python PRIVATE memferry memferry_warnings)
target_include_directories(memferry_python PRIVATE ${PROJECT_SOURCE_DIR}/src)  # for DLPack's structs alone
# These hold the path of a small copy. The rest is optimised for size, which also compiles sooner.
set_source_files_properties(native/copies.cpp native/hot_methods.cpp native/interpreter.cpp native/layouts.cpp
                            native/package.cpp native/producers.cpp native/sides.cpp PROPERTIES COMPILE_OPTIONS -O2)

set(package ${PROJECT_BINARY_DIR}/python/memferry)
set_target_properties(memferry_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                                 INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})

# The package's folder is the prefix of an ordinary installation.
if(SKBUILD)
  install(TARGETS memferry_python LIBRARY DESTINATION .)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/memferry
     memferry/*.py* memferry/py.typed memferry/torch/*.py)
file(MAKE_DIRECTORY ${package}/bin ${package}/torch)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/memferry/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/memferry ${package}/bin/memferry SYMBOLIC)
