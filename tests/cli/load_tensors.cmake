include(${CMAKE_CURRENT_LIST_DIR}/command.cmake)

# The content decides, not the name.
two_tensors(weights.bin)
run(0 load weights.bin)
expect(out "\nformat +safetensors\ntensors +2 tensors: 1 bfloat16, 1 float32\nsize +4.69 KiB \\(4806 bytes\\)\nroute +direct")
expect_no(out "bias")
run(0 load weights.bin --list)
expect(out "\nmetadata +format: pt\n\n.*\n +float32 +.3, 400. +4.69 KiB +weight\n +bfloat16 +.3. +6 B +bias\n$")
run(0 load weights.bin --verify --direct-io --json)
expect_json(device=host format=safetensors bytes=4806 seconds=+ verified=ON buffers=null shards=1 metadata.format=pt
            tensors=2 tensors.0.name=weight tensors.0.dtype=float32 tensors.0.shape=2 tensors.0.shape.1=400
            tensors.1.name=bias tensors.1.dtype=bfloat16 tensors.1.bytes=6)
file(SIZE ${SCRATCH}/weights.bin whole)
run(0 load weights.bin --raw --verify --json)
expect_json(format=raw bytes=${whole} tensors=0 verified=ON)

tensor_file(array [[\x93NUMPY\x01\x00]] 2 "{'descr': '>c8', 'fortran_order': True, 'shape': (5, 7)}" 280)
run(0 load array --verify --json)
expect_json(format=npy bytes=280 verified=ON tensors.0.name= tensors.0.dtype=complex64 tensors.0.shape.0=5)
run(0 load array)
expect(out "\ntensors +1 tensor: complex64 .5, 7.\n")

# A sharded model, by its folder.
file(MAKE_DIRECTORY ${SCRATCH}/model)
two_tensors(model/a.safetensors)
tensor_file(model/b.safetensors "" 8 [=[{"step": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]}}]=] 8)
file(WRITE ${SCRATCH}/model/model.safetensors.index.json
     [[{"weight_map": {"bias": "a.safetensors", "weight": "a.safetensors", "step": "b.safetensors"}}]])
run(0 load model --verify --json)
expect_json(shards=2 bytes=4814 tensors.2.name=step tensors.2.shape=0 verified=ON)
run(0 list model ENV MEMFERRY_DEVICE=absent)
expect(out "^input +model\nformat +safetensors, 2 shards\n.*\n +int64 +.. +8 B +step\n$")
two_tensors(model/model.fp16.safetensors)
run(0 list model --variant fp16 --json)
expect_json(command=list shards=1 bytes=4806 metadata.format=pt tensors.0.stored_type=null tensors.0.logical_shape.1=400)
run(0 load model --variant fp16 --json)
expect_json(bytes=4806)
file(REMOVE ${SCRATCH}/model/b.safetensors)
refused(1 "a shard is missing: cannot open 'model/b.safetensors'" load model)
file(MAKE_DIRECTORY ${SCRATCH}/bare)
refused(1 "folder 'bare': it has no model.safetensors.index.json" load bare)

# Standard input has tensors too, if it is a file.
run(0 load - --json SHELL [["$@" < weights.bin]])
expect_json(tensors=2)
refused(1 "standard input is safetensors.*not a pipe.*--raw" load - SHELL [[cat weights.bin | "$@"]])
run(0 load - --raw --json SHELL [[cat weights.bin | "$@"]])
expect_json(bytes=${whole})

# No name reaches the terminal as it is.
tensor_file(names "" 8 [=[{"__metadata__": {"\u0007": "\r"},
  "a\u001bc\n\u009b\u202e": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}]=] 1)
run(0 load names --list)
expect(out [[metadata +\\x07: \\x0d.*a\\x1bc\\n\\u009b\\u202e]])
run(0 load names --json)
expect(out [["a\\u001bc\\n\\u009b\\u202e"]])

# What claims a format never loads as bytes, unless --raw says so.
file(TOUCH ${SCRATCH}/empty.npy)
file(WRITE ${SCRATCH}/pointer "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
file(WRITE ${SCRATCH}/page.safetensors "<!DOCTYPE html><html></html>")
random_file(noise.npy 100)
execute_process(COMMAND head -c 4000 weights.bin WORKING_DIRECTORY ${SCRATCH} OUTPUT_FILE ${SCRATCH}/cut)
foreach(case "empty.npy=is empty" "pointer=Git LFS" "page.safetensors=HTML" "noise.npy=lacks the magic" "cut=cut short")
  string(REPLACE "=" ";" parts ${case})
  list(POP_FRONT parts name cause)
  refused(1 "'${name}': .*${cause}.*--raw" load ${name} --json)
  run(0 load ${name} --raw --verify)
endforeach()
refused(1 "cannot load tensor 'weight' of 'weights.bin': no room.*whole load needs 4806 bytes" load weights.bin ENV MEMFERRY_DEVICE_BYTES=4KiB)
