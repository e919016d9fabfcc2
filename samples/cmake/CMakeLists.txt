# Builds two kernel files into one program:
#     cmake -S samples/cmake -B build && cmake --build build && build/simulate
# Add -D GPU=HIP for an AMD GPU. A project that commits the emitted files needs no custom command, and no transpile.
cmake_minimum_required(VERSION 3.21)

set(GPU CUDA CACHE STRING "CUDA or HIP")
set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "Later GPUs compile the PTX that this includes")
project(simulate LANGUAGES CXX ${GPU})
set(CMAKE_${GPU}_STANDARD 17)

find_program(TRANSPILE transpile REQUIRED)
string(TOLOWER ${GPU} target)
string(REPLACE cuda cu suffix ${target})
set(emitted ${CMAKE_CURRENT_BINARY_DIR}/emitted)

add_executable(simulate main.cpp)
set_source_files_properties(main.cpp PROPERTIES LANGUAGE ${GPU})
target_include_directories(simulate PRIVATE ${emitted})

foreach(stem saxpy particles)
    set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/../${stem}.py)
    set(outputs ${emitted}/${stem}.${suffix} ${emitted}/${stem}.hpp)
    add_custom_command(
        OUTPUT ${outputs}
        COMMAND ${TRANSPILE} emit ${kernels} -t ${target} --host cpp -o ${emitted}
        DEPENDS ${kernels}
        VERBATIM)
    target_sources(simulate PRIVATE ${outputs})
endforeach()
