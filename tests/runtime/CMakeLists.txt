towpath_test(
  runtime
  SOURCES channel_test.cpp
          drain_test.cpp
          future_test.cpp
          pool_test.cpp
          process_test.cpp
          race_test.cpp
          select_test.cpp
          slots_test.cpp
          task_test.cpp
          poll_source_test.cpp
  LINK towpath::runtime)
target_include_directories(runtime_test PRIVATE ${PROJECT_SOURCE_DIR}/bus)

if(TARGET asio_loop)
  add_test(NAME Executor.AsioLoopPublishesAndSubscribesOnOneThread COMMAND asio_loop)
  set_tests_properties(Executor.AsioLoopPublishesAndSubscribesOnOneThread
                       PROPERTIES TIMEOUT 300 LABELS runtime)
endif()
