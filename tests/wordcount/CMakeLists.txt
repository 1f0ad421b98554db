if(TOWPATH_BUILD_EXAMPLES)
  add_test(NAME Wordcount.AgreesWithAnIndependentCount
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:wordcount>)
  set_tests_properties(Wordcount.AgreesWithAnIndependentCount PROPERTIES TIMEOUT 300)
endif()
