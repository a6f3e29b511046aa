# cmake -DSOURCE=rearrange.h -DOUTPUT=file.cpp [-DNVCC=nvcc] -P embed_kernels.cmake writes the library's own kernels into
# a C++ file: as text for OpenCL and HIP, and as PTX if there is an nvcc.
file(READ ${SOURCE} text)
set(ptx "")
if(NVCC)
  execute_process(COMMAND ${NVCC} --list-gpu-arch OUTPUT_VARIABLE architectures COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "compute_[0-9]+" architectures "${architectures}")
  list(SORT architectures COMPARE NATURAL)
  list(GET architectures 0 oldest)
  # The host's compiler only preprocesses, so one that is newer than nvcc does.
  execute_process(COMMAND ${NVCC} --ptx -x cu -arch=${oldest} -Wno-deprecated-gpu-targets
                          -allow-unsupported-compiler ${SOURCE} -o ${OUTPUT}.ptx COMMAND_ERROR_IS_FATAL ANY)
  # A driver refuses PTX that is labelled newer than itself. Assembling it shows that it needs nothing after CUDA 12.0.
  file(READ ${OUTPUT}.ptx ptx)
  string(REGEX REPLACE "\n\\.version [0-9.]+" "\n.version 8.0" ptx "${ptx}")
  file(WRITE ${OUTPUT}.ptx "${ptx}")
  string(REPLACE compute sm machine ${oldest})
  execute_process(COMMAND ${NVCC} --cubin -arch=${machine} -Wno-deprecated-gpu-targets
                          -allow-unsupported-compiler ${OUTPUT}.ptx -o ${OUTPUT}.cubin COMMAND_ERROR_IS_FATAL ANY)
endif()
file(WRITE ${OUTPUT} "namespace mfy {
constexpr const char* text = R\"text(${text})text\";
extern const char* const rearrange_code[4] = {\"\", text, R\"text(${ptx})text\", text};
}
")
