include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

# PoCL's limit of 1 GiB makes its largest buffer 256 MiB. The file is a hole, with random bytes across that boundary.
random_file(tail 1000001)
execute_process(COMMAND sh -c "truncate -s 268000000 data && cat tail >> data" WORKING_DIRECTORY ${SCRATCH}
                COMMAND_ERROR_IS_FATAL ANY)
run(0 load data --verify --json ENV POCL_MEMORY_LIMIT=1)
expect_json(device_info.max_buffer_bytes=268435456 bytes=269000001 buffers=2 verified_by=bytes)
file(REMOVE ${SCRATCH}/data)
