# cmake -DNVCC=... -DSOURCE=... -P ptx_check.cmake assembles the PTX module in a C or C++ file's string, since the CUDA
# double reads only its outline.
file(READ ${SOURCE} text)
if(NOT text MATCHES "(\\.version [0-9].*)")
  message(FATAL_ERROR "${SOURCE} has no PTX")
endif()
string(REGEX REPLACE "\\)?\";.*" "" ptx "${CMAKE_MATCH_1}")
string(REPLACE "\\n" "" ptx "${ptx}")
string(REPLACE "\"" "" ptx "${ptx}")

cmake_path(GET SOURCE STEM name)
file(WRITE ${name}.ptx "${ptx}\n")
execute_process(COMMAND ${NVCC} --cubin --Werror=all-warnings ${name}.ptx COMMAND_ERROR_IS_FATAL ANY)
