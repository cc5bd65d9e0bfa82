# The Cython modules, built against the stable ABI wherever the interpreter has one.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(SKBUILD_SABI_COMPONENT)
  set(stable_abi USE_SABI 3.11)
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX LINKER:--exclude-libs,ALL HAS_EXCLUDE_LIBS)

# Further arguments are the libraries that it binds.
function(add_extension name)
  set(pyx "${PROJECT_SOURCE_DIR}/src/fastread/${name}.pyx")
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND Python::Interpreter -m cython --cplus -3 --depfile "${pyx}" -o ${name}.cpp
    DEPENDS "${pyx}"
    DEPFILE ${name}.cpp.dep
    VERBATIM)
  python_add_library(${name} MODULE WITH_SOABI ${stable_abi} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  # Keeps our copies of the codecs apart from those of hdf5plugin and python-blosc2.
  if(APPLE)
    target_link_options(${name} PRIVATE LINKER:-exported_symbol,_PyInit_${name})
  elseif(HAS_EXCLUDE_LIBS)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
  install(TARGETS ${name} DESTINATION fastread)
endfunction()

add_extension(_core core)
add_extension(_feistel)
add_extension(_hdf5_objects)
add_extension(_image image)
add_extension(_ranges)
add_extension(_records record codec)
add_extension(_text)
