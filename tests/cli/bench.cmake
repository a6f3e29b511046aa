include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

# Each kind of work has its rows, in a fixed order. Sizes are sorted, and one that is given twice counts once.
run(0 bench --sizes 1MiB,8,1024k --samples 3 --no-cold --json)
set(index 0)
foreach(row pageable/upload/8 pageable/upload/1048576 pageable/download/8 pageable/download/1048576
            pinned/upload/8 pinned/upload/1048576 pinned/download/8 pinned/download/1048576
            staged/upload/1048576 staged/download/1048576 bare/upload/1048576 bare/download/1048576
            ring/upload/1048576 fresh_warm/upload/1048576)
  string(REPLACE "/" ";" parts ${row})
  list(POP_FRONT parts work direction bytes)
  set(at rows.${index})
  expect_json(${at}.work=${work} ${at}.direction=${direction} ${at}.bytes=${bytes} ${at}.memferry.samples=3
              ${at}.baseline.samples=3 ${at}.baseline.lower_quartile_seconds=+)

  # The ratio favours the side that took less time.
  json(ours ${at}.memferry.median_seconds)
  json(theirs ${at}.baseline.median_seconds)
  json(ratio ${at}.ratio)
  if((ours LESS theirs AND ratio LESS 1) OR (ours GREATER theirs AND ratio GREATER 1))
    fail("the ratio of ${row} is upside down")
  endif()
  math(EXPR index "${index} + 1")
endforeach()
expect_json(rows=${index} rows.0.route=direct rows.0.baseline_method=memcpy rows.8.route=staged skipped=1 skipped.0.work=link
            host_memory=2 host_memory.0.staging_bytes=0 host_memory.1.route=staged host_memory.1.staging_bytes=+
            host_memory.1.extra_bytes=+)

# Only what is asked for is measured, and what cannot be is named.
run(0 bench --sizes 4KiB,1024T --samples 1 --only pageable,staged)
expect(out "upload +4 KiB +direct .*B/s .*B/s +[0-9.]+x +memcpy\n.*skipped 1 PiB: the largest buffer is")
expect(out "\nstaged: .*skipped 4 KiB: it is measured from 1 MiB")
expect_no(out "pinned|fresh|ring")
refused(1 "cannot measure 1 PiB on host" bench --sizes 1024T)

# Pageable memory is held to the pinned rate where there is a link.
run(0 bench --device sim --sizes 1MiB --only link --json)
expect_json(rows=2 rows.0.work=link rows.0.route=staged rows.1.direction=download)

# The cold row idles only where it is timed.
run(0 bench --device sim --sizes 4KiB --only fresh_cold --json)
expect_json(device=sim:0 device_info.backend=sim rows=1 rows.0.work=fresh_cold)
