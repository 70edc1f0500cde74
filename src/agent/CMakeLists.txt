# Each subfolder is an agent: freestanding code that runs in the target. It is linked to a flat
# image, which C code finds between the symbols agent_NAME_image and agent_NAME_image_end.
add_library(ma_agent STATIC)

set(agent_flags -std=gnu11 -O2 -ffreestanding -fPIE -fno-stack-protector -fno-jump-tables
    -fcf-protection=none -fno-asynchronous-unwind-tables -mgeneral-regs-only -mno-red-zone
    -I${PROJECT_SOURCE_DIR}/include -nostdlib -static -no-pie
    -Wl,--build-id=none,--oformat=binary,-T,${CMAKE_CURRENT_SOURCE_DIR}/agent.ld)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/memattach/protocol/*.h
     ${PROJECT_SOURCE_DIR}/include/memattach/ruby/*.h *.h */*.h)

function(memattach_agent name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c ${name}/*.S)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.bin)
  add_custom_command(OUTPUT ${image} DEPENDS ${sources} ${ARGN} ${headers} agent.ld VERBATIM
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${CMAKE_C_COMPILER} ${agent_flags} ${WARNINGS} ${sources} ${ARGN} -o ${image})
  configure_file(embed.S.in ${name}.S @ONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}.S PROPERTIES OBJECT_DEPENDS ${image})
  target_sources(ma_agent PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.S ${image})
endfunction()

file(GLOB malloc_sources CONFIGURE_DEPENDS malloc/*.c malloc/*.S)
memattach_agent(objects writer.c ${malloc_sources})
memattach_agent(classic writer.c ../ruby/classic/names.c)
memattach_agent(heap)
file(GLOB objects_sources CONFIGURE_DEPENDS objects/*.c objects/*.S)
file(GLOB context_sources CONFIGURE_DEPENDS context/*.c)
memattach_agent(calls writer.c builtins.c ${objects_sources} ${context_sources})
