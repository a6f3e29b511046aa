include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

# Each command notices one wrong bit that the library reports as a success.
random_file(data 5000)
refused(1 "differs from 'data' at byte 1000" load data --verify PROGRAM ${FAULTY})
refused(1 "within bytes 0 to 4999" load - --verify PROGRAM ${FAULTY} SHELL [[cat data | "$@"]])
two_tensors(model)
refused(1 "differs from 'model' at byte 1000 of tensor 'weight'" load model --verify PROGRAM ${FAULTY})
foreach(work pageable fresh_warm host_memory)
  refused(1 "4 KiB by memferry differs at byte 1000" bench --sizes 4KiB --only ${work} PROGRAM ${FAULTY})
endforeach()
run(1 check --seed 7 PROGRAM ${FAULTY})
expect(out "\nseed +7\n.*\nFAILED +route/device/staged: uploading 4096 bytes at offset 0: byte 1000 of 4163 is ")
expect(err "[1-9][0-9]* of [0-9]+ cases failed on sim:0")

# A device that refuses work fails those cases, and the check goes on to the others.
run(1 check --json ENV MEMFERRY_DEVICE_BYTES=1KiB)
expect_json(command=check device=sim:0 device_info.backend=sim cases.0.name=route/device/automatic cases.0.outcome=failed failed=+ passed=+)
