if(NOT TOWPATH_TEST_RELEASE)
  return()
endif()

towpath_program(release_peer SOURCES peer.cpp LINK towpath::towpath)
target_compile_options(release_peer PRIVATE -O0)

set(release a62ad64)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/${release})
add_test(NAME Release.Builds
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_peer ${release} ${folder} -G ${CMAKE_GENERATOR}
                 -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                 "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
set_tests_properties(Release.Builds PROPERTIES FIXTURES_SETUP release LABELS release
                                               SKIP_RETURN_CODE 77 TIMEOUT 1800 COST 100)

foreach(way OldToNew NewToOld)
  add_test(NAME Release.${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links ${folder}/peer
                                       $<TARGET_FILE:release_peer> ${way})
  set_tests_properties(Release.${way} PROPERTIES FIXTURES_REQUIRED release LABELS release
                                                 SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()
