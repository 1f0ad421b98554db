if(TARGET pipeline AND TARGET sqlite_writer)
  towpath_test(pipeline SOURCES pipeline_test.cpp stages_test.cpp LINK towpath_test_process)
  target_compile_definitions(pipeline_test PRIVATE PIPELINE="$<TARGET_FILE:pipeline>"
                                                   STAGE="$<TARGET_FILE:soak_stage>")
  add_dependencies(pipeline_test pipeline soak_stage)
endif()
