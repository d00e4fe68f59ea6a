# The folders have fixed names, since the program finds its files from where it is.
install(TARGETS hpsweep DESTINATION bin)
install(TARGETS trial-keeper keeper rank-witness file-tracer DESTINATION ${HPSWEEP_LIBRARY_FOLDER}/hpsweep)
install(DIRECTORY python/hpsweep DESTINATION ${HPSWEEP_LIBRARY_FOLDER}/hpsweep/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY launcher/views/report/page launcher/templates DESTINATION ${HPSWEEP_LIBRARY_FOLDER}/hpsweep)
install(FILES LICENSE DESTINATION share/hpsweep)
install(DIRECTORY core/include/hpsweep DESTINATION include)
install(DIRECTORY examples DESTINATION share/hpsweep PATTERN runs EXCLUDE
        PATTERN __pycache__ EXCLUDE REGEX "examples/CMakeLists" EXCLUDE)
if(TARGET hpsweep_nccl)
  install(TARGETS hpsweep_nccl DESTINATION ${HPSWEEP_LIBRARY_FOLDER})
endif()

if(HPSWEEP_WHEEL)
  install(DIRECTORY ${HPSWEEP_WHEEL}/bundled DESTINATION share/hpsweep/mpi USE_SOURCE_PERMISSIONS)
  install(DIRECTORY ${HPSWEEP_WHEEL}/licenses DESTINATION share/hpsweep)
endif()

# find_package(hpsweep) works on the build tree too.
set(package ${HPSWEEP_LIBRARY_FOLDER}/cmake/hpsweep)
foreach(part plugin torch)
  if(TARGET hpsweep_${part})
    set_target_properties(hpsweep_${part} PROPERTIES EXPORT_NAME ${part})
    install(TARGETS hpsweep_${part} EXPORT ${part} DESTINATION ${HPSWEEP_LIBRARY_FOLDER})
    install(EXPORT ${part} NAMESPACE hpsweep:: DESTINATION ${package})
    export(EXPORT ${part} NAMESPACE hpsweep:: FILE ${package}/${part}.cmake)
  endif()
endforeach()
include(CMakePackageConfigHelpers)
configure_file(cmake/hpsweepConfig.cmake.in ${package}/hpsweepConfig.cmake @ONLY)
write_basic_package_version_file(${package}/hpsweepConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/FindLibTorch.cmake ${package} COPYONLY)
install(FILES cmake/FindLibTorch.cmake ${PROJECT_BINARY_DIR}/${package}/hpsweepConfig.cmake
              ${PROJECT_BINARY_DIR}/${package}/hpsweepConfigVersion.cmake DESTINATION ${package})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
include(CPack)
