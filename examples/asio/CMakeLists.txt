find_path(TOWPATH_ASIO_DIR asio/io_context.hpp)
if(NOT TOWPATH_ASIO_DIR)
  message(STATUS "The Asio example is left out: it needs Asio (Debian's libasio-dev)")
  return()
endif()

towpath_program(asio_loop SOURCES main.cpp LINK towpath::towpath)
target_include_directories(asio_loop SYSTEM PRIVATE ${TOWPATH_ASIO_DIR})
# Asio orders memory with fences, which g++ warns that ThreadSanitizer does not model.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_compile_options(asio_loop PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
