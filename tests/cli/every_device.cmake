include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

# The check passes, and leaves out none of the cases that every device can run.
run(0 check)
expect(out "\ndriver +[^ \n]")
foreach(case route/device/automatic route/device/staged route/pinned/automatic copy/device/device copy/pinned/device
             copy/via_host_device fill/device map/device pin/unaligned import/prefer import/never order/between_streams)
  expect(out "\npassed +${case}\n")
endforeach()
expect(out "\n[0-9]+ passed, 0 failed, [0-9]+ skipped\n$")

# Tensors go there and back.
two_tensors(model.safetensors)
run(0 load model.safetensors --verify --json)
expect_json(format=safetensors tensors=2 bytes=4806 verified=ON)

# A file goes there and back, and the benchmark runs against this driver's plain calls. Only real devices have rates.
random_file(data 1000003)
set(load load data --verify)
set(bench bench --sizes 9,1MiB --samples 1 --no-cold)
if(DEVICE MATCHES "^(host|pocl|rusticl)$")
  run(0 ${load} --json)
  expect_json(bytes=1000003 verified=ON device_info.simulated=OFF bytes_per_second=+ seconds=+)
  run(0 ${bench} --json)
  expect_json(rows.0.bytes=9 rows.0.ratio=+ rows.0.memferry.median_seconds=+ rows.0.baseline.bytes_per_second=+
              skipped=1 skipped.0.work=link)
else()
  run(0 ${load} --json)
  expect_json(bytes=1000003 verified=ON device_info.simulated=ON bytes_per_second=null seconds=null)
  run(0 ${bench} --json)
  expect_json(rows.0.bytes=9 rows.0.ratio=null)
  expect_no(out "second")
  foreach(arguments load bench)
    run(0 ${${arguments}})
    expect(out "simulated")
    expect_no(out "B/s|[0-9] [num]?s[ ,\n]|[0-9]x")
  endforeach()
endif()
