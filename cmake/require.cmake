# find_package, with a failure that says what to install.
function(memferry_require name version debian_package fedora_package)
  find_package(${name} ${version} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "${name} ${version} or later is missing. Install ${debian_package} (Debian, Ubuntu) or "
                        "${fedora_package} (Fedora).")
  endif()
endfunction()
