include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

random_file(data 70001)
run(0 load data)
expect(out "70001 bytes\\) in 1 buffer\nroute +direct: .*B/s, .* to allocate, read and copy\n$")
run(0 load data --json)
expect_json(command=load file=data device=host device_info.name=host format=raw tensors=0 shards=null route=direct
            seconds=+ verified=OFF verified_by=null)

run(0 load data --direct-io --verify --json)
expect_json(bytes=70001 verified=ON)

# With no file there is a sample, which is longer than a chunk.
run(0 load --verify --json)
expect_json(file=null bytes=67108864 buffers=1 verified_by=bytes)

file(TOUCH ${SCRATCH}/empty)
run(0 load empty --verify --json)
expect_json(bytes=0 buffers=0 route=none bytes_per_second=null verified=ON)

# What can be read only once is verified by checksums, and takes a buffer for each chunk.
run(0 load /dev/stdin --verify --json SHELL [[head -c 33554433 /dev/zero | "$@"]])
expect_json(bytes=33554433 buffers=2 verified_by=checksums)
run(0 load /proc/self/status --verify --json)
expect_json(bytes=+ verified_by=checksums)

# Standard input that is a file is taken from where it stands.
run(0 load - --verify --json SHELL [[(dd bs=1 count=1 status=none > /dev/null && "$@") < data]])
expect_json(bytes=70000 verified_by=bytes)

# A name that is not UTF-8 still gives JSON.
run(0 load --json SHELL [[name=$(printf 'caf\351') && cp data "$name" && "$@" "$name"]])
expect_json(bytes=70001)

# Progress appears on a terminal. `run` has shown that it appears nowhere else.
run(0 load data --verify SHELL [[script -qec "$* > /dev/null" /dev/null]])
expect(out "loading 68.4 KiB of 68.4 KiB.*verifying")

refused(1 "cannot open 'missing': No such file" load missing)
refused(1 "cannot load '.': Is a directory" load . --raw)
refused(1 "cannot read standard input" load - SHELL [["$@" 0> /dev/null]])
refused(1 "cannot put 68.4 KiB of 'data' on host" load data ENV MEMFERRY_DEVICE_BYTES=64KiB)
refused(1 "cannot put .* of '/dev/zero' on host" load /dev/zero ENV MEMFERRY_DEVICE_BYTES=40MiB)
execute_process(COMMAND truncate -s 4T ${SCRATCH}/sparse COMMAND_ERROR_IS_FATAL ANY)
refused(1 "cannot put 4 TiB of 'sparse' on host: its memory is the host's" load sparse)
file(REMOVE ${SCRATCH}/sparse)
