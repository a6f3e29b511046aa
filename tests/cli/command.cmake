# Running the command, and assertions on its last run. A failed assertion fails the test and lets the script go on.
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE ${SCRATCH})
file(MAKE_DIRECTORY ${SCRATCH})

function(fail what)
  message(SEND_ERROR "${last_command}\n${what}\n--- output\n${out}\n--- errors\n${err}")
endfunction()

# run(STATUS arguments... [WARNS] [PROGRAM path] [ENV name=value...] [SHELL line]) sets `out` and `err`.
# In a shell line, "$@" stands for the command with its arguments.
function(run status)
  cmake_parse_arguments(PARSE_ARGV 1 arg "WARNS" "PROGRAM;SHELL" "ENV")
  if(NOT arg_PROGRAM)
    set(arg_PROGRAM ${MEMFERRY})
  endif()
  set(command env ${arg_ENV} ${arg_PROGRAM} ${arg_UNPARSED_ARGUMENTS})
  if(arg_SHELL)
    list(PREPEND command sh -c "${arg_SHELL}" sh)
  endif()
  execute_process(COMMAND ${command} WORKING_DIRECTORY ${SCRATCH} INPUT_FILE /dev/null
                  RESULT_VARIABLE actual OUTPUT_VARIABLE out ERROR_VARIABLE err)
  list(JOIN command " " last_command)
  if(NOT actual STREQUAL status)
    fail("the exit status is ${actual}, not ${status}")
  elseif(status EQUAL 0 AND NOT arg_WARNS AND NOT err STREQUAL "")
    fail("it succeeded, and wrote to a standard error that is no terminal")
  elseif(NOT status EQUAL 0 AND NOT err MATCHES "^memferry: ")
    fail("it failed without saying why")
  endif()
  foreach(name out err last_command)
    set(${name} "${${name}}" PARENT_SCOPE)
  endforeach()
endfunction()

# expect(out|err PATTERN)
function(expect stream pattern)
  if(NOT "${${stream}}" MATCHES "${pattern}")
    fail("${stream} does not match: ${pattern}")
  endif()
endfunction()

function(expect_no stream pattern)
  if("${${stream}}" MATCHES "${pattern}")
    fail("${stream} has '${CMAKE_MATCH_0}'")
  endif()
endfunction()

# refused(STATUS PATTERN ...), with the rest as for run: an error that matches, and no result.
function(refused status pattern)
  run(${status} ${ARGN})
  expect(err "${pattern}")
  expect_no(out ".")
endfunction()

# json(VARIABLE a.0.b) reads the output. Null reads as "null", a Boolean as ON or OFF, and an array as its length.
function(json variable path)
  string(REPLACE "." ";" keys ${path})
  string(JSON type TYPE "${out}" ${keys})
  if(type STREQUAL "NULL")
    set(value null)
  elseif(type STREQUAL "ARRAY")
    string(JSON value LENGTH "${out}" ${keys})
  else()
    string(JSON value GET "${out}" ${keys})
  endif()
  set(${variable} "${value}" PARENT_SCOPE)
endfunction()

# expect_json(PATH=VALUE...). A value of + stands for any number above zero.
function(expect_json)
  foreach(pair IN LISTS ARGN)
    string(REGEX MATCH "^([^=]+)=(.*)$" _ "${pair}")
    set(path ${CMAKE_MATCH_1})
    set(expected "${CMAKE_MATCH_2}")
    json(actual ${path})
    if(NOT (actual STREQUAL expected OR (expected STREQUAL "+" AND actual GREATER 0)))
      fail("${path} is '${actual}', not '${expected}'")
    endif()
  endforeach()
endfunction()

# It starts with a letter, so that it never looks like a format by chance.
function(random_file name bytes)
  execute_process(COMMAND sh -c "printf r && head -c $((${bytes} - 1)) /dev/urandom" OUTPUT_FILE ${SCRATCH}/${name}
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# tensor_file(NAME PREFIX WIDTH HEADER BYTES): the prefix as printf takes it, the header's length in that many bytes, the
# header, and random data.
function(tensor_file name prefix width header bytes)
  string(LENGTH "${header}" length)
  foreach(byte RANGE 1 ${width})
    math(EXPR low "${length} % 256" OUTPUT_FORMAT HEXADECIMAL)
    math(EXPR length "${length} / 256")
    string(REPLACE "0x" "\\x" low ${low})
    string(APPEND prefix ${low})
  endforeach()
  file(WRITE ${SCRATCH}/header "${header}")
  execute_process(COMMAND sh -c "env printf \"$0\" && cat header && rm header && head -c ${bytes} /dev/urandom" "${prefix}"
                  WORKING_DIRECTORY ${SCRATCH} OUTPUT_FILE ${SCRATCH}/${name} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(two_tensors name)
  tensor_file(${name} "" 8 [=[{"__metadata__": {"format": "pt"},
    "bias": {"dtype": "BF16", "shape": [3], "data_offsets": [4800, 4806]},
    "weight": {"dtype": "F32", "shape": [3, 400], "data_offsets": [0, 4800]}}]=] 4806)
endfunction()
