# What `cmake --install` gives. Every path in it is relative, so that an installation can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/memferry)
if(SKBUILD)  # a wheel holds no links
  install(TARGETS memferry memferry_c EXPORT memferry LIBRARY NAMELINK_SKIP)
else()
  install(TARGETS memferry memferry_c EXPORT memferry)
endif()
install(EXPORT memferry NAMESPACE memferry:: FILE memferryTargets.cmake DESTINATION ${package_folder})
file(RELATIVE_PATH package_to_fortran ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/memferry
     ${CMAKE_INSTALL_FULL_DATADIR}/memferry/fortran)
configure_file(cmake/package.cmake.in package/memferryConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/memferryConfig.cmake DESTINATION ${package_folder})
install(DIRECTORY bindings/fortran DESTINATION ${CMAKE_INSTALL_DATADIR}/memferry PATTERN CMakeLists.txt EXCLUDE)
write_basic_package_version_file(memferryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/memferryConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY include/memferry TYPE INCLUDE)

file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM memferry_runtime PREPEND " -l")
string(JOIN "" runtime_flags ${memferry_runtime})
file(CONFIGURE OUTPUT memferry.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@library_to_headers@

Name: memferry
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lmemferry@runtime_flags@
]])
if(NOT SKBUILD)
  install(FILES ${PROJECT_BINARY_DIR}/memferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(MEMFERRY_CLI)
  file(RELATIVE_PATH command_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(memferry_cli PROPERTIES INSTALL_RPATH $ORIGIN/${command_to_library})
  install(TARGETS memferry_cli)
endif()
