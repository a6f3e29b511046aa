include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

run(0 --version)
expect(out "^memferry ${VERSION}\n$")
run(0 --help)
expect(out "info.*load.*bench.*check")
run(0 bench --help)
expect(out "--sizes")

# Wrong usage exits with 2 and names the mistake.
refused(2 "name a command")
refused(2 "lode" lode)
string(ASCII 27 escape)
refused(2 "x1bc" load "--${escape}c")
refused(2 "--fast" load --fast)
refused(2 "--list|--raw" load --raw --list)
refused(2 "second" load first second)
refused(2 "--device" check --device)
refused(2 "'-1'" check --seed=-1)
refused(2 "'0' is not a whole number from 1" bench --samples 0)
foreach(size 0 4X 1.5M MiB 99999999999999999999 17179869185G)
  refused(2 "'${size}' is not a size" bench --sizes 8,${size})
endforeach()
refused(2 "'warm' is not one of pageable" bench --only warm)
refused(2 "nothing is left" bench --only fresh_cold --no-cold)

# A device that is not there, or a result that cannot be written, is a failure.
foreach(command load bench check)
  refused(1 "no device 'abacus'" ${command} --device abacus --json)
endforeach()
refused(1 "cannot write" --version SHELL [["$@" > /dev/full]])

# `info` shows the limits in force. With a bad setting it still lists the devices, and fails.
set(no_opencl OCL_ICD_VENDORS=${SCRATCH})
run(0 info ENV ${no_opencl} MEMFERRY_PINNED_BYTES=3MiB)
expect(out "\nhost \\(default\\)\n.*device unlimited, pinned 3 MiB.*\nopencl is absent: ")
run(0 info --json ENV ${no_opencl} MEMFERRY_PINNED_BYTES=3MiB)
json(count devices)
math(EXPR last "${count} - 1")
expect_json(version=${VERSION} command=info default_device=host backends.2.name=opencl backends.2.available=OFF
            backends.3.reason=null devices.${last}.backend=sim devices.${last}.error=null
            devices.${last}.limits.pinned_bytes=3145728 devices.${last}.limits.device_bytes=null)
run(1 info --json ENV ${no_opencl} MEMFERRY_PINNED_BYTES=plenty)
expect_json(default_device=null devices.${last}.limits=null)
expect(err "MEMFERRY_PINNED_BYTES='plenty'")
