# The sources of a target are compiled as one file if this is on, which parses the heavy headers
# once. So the private names in a folder's files must differ.
option(HPSWEEP_UNITY "Compile each folder as one file" ON)
set(CMAKE_UNITY_BUILD ${HPSWEEP_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# hpsweep_folder(FOLDER [NAME NAME] [USES FOLDER...] [LIBRARIES TARGET...])
#
# Makes the library hpsweep_<NAME> from the files of that folder. Folders are named from the
# project's root, and NAME is by default the last part. Its files may include only the folders that
# it uses and those that they use in turn. These must have been declared before it, so no circle can
# form.
function(hpsweep_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME" "USES;LIBRARIES")
  get_filename_component(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR} DIRECTORY)
  get_filename_component(name ${folder} NAME)
  if(arg_NAME)
    set(name ${arg_NAME})
  endif()
  set_property(GLOBAL PROPERTY HPSWEEP_NAME_OF_${folder} ${name})
  file(GLOB files CONFIGURE_DEPENDS ${root}/${folder}/*.cpp ${root}/${folder}/*.hpp)
  add_library(hpsweep_${name} STATIC ${files})
  target_link_libraries(hpsweep_${name} PRIVATE ${arg_LIBRARIES})

  set(allowed ${folder})
  foreach(used ${arg_USES})
    get_property(used_name GLOBAL PROPERTY HPSWEEP_NAME_OF_${used})
    get_target_property(inherited hpsweep_${used_name} HPSWEEP_FOLDERS)
    list(APPEND allowed ${inherited})
    target_link_libraries(hpsweep_${name} PUBLIC hpsweep_${used_name})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(hpsweep_${name} PROPERTIES HPSWEEP_FOLDERS "${allowed}")

  foreach(file ${files})
    file(STRINGS ${file} includes REGEX "^#include \"(core|sweep|slurm|launcher)/")
    foreach(include ${includes})
      string(REGEX REPLACE "^#include \"(.*)/[^/]*$" "\\1" included ${include})
      if(NOT included IN_LIST allowed)
        message(SEND_ERROR "${file} includes from ${included}, which ${folder} does not use")
      endif()
    endforeach()
  endforeach()
endfunction()
