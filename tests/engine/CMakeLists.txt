# The engine's state machines, on simulated time.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()
towpath_test(engine SOURCES arrivals_test.cpp batcher_test.cpp closing_test.cpp items_test.cpp
                            timers_test.cpp
             LINK towpath_simulation)
