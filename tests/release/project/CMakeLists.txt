# The peer, on the release whose sources are in the build folder.
cmake_minimum_required(VERSION 3.25)
project(release_peer LANGUAGES CXX)

set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
add_subdirectory(${PROJECT_BINARY_DIR}/source towpath EXCLUDE_FROM_ALL)

add_executable(peer ../peer.cpp)
target_compile_definitions(peer PRIVATE ON_THE_RELEASE)
target_link_libraries(peer PRIVATE towpath::towpath)
